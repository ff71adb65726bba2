package main

import (
	"fmt"

	"github.com/edgespool/edgespool/agent/admin"
)

type reloadCommand struct {
	configFlag
}

func (reloadCommand) Help() string {
	return "SIGHUP does the same. Nothing that was acknowledged is lost. If the file is refused, the agent runs on as it was."
}

func (r reloadCommand) Run(c *console) error {
	return r.runJob(c, func(j *job) error {
		answer, err := admin.Reload.Call(j.ctx, j.client, struct{}{})
		for _, warning := range answer.Warnings {
			fmt.Fprintln(j.log, "warning:", warning)
		}
		if err == nil {
			_, err = fmt.Fprintln(j.out, "The agent has taken up its configuration.")
		}
		return err
	})
}
