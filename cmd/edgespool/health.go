package main

import (
	"context"
	"fmt"

	"github.com/edgespool/edgespool/agent/admin"
)

type healthCommand struct {
	configFlag
}

func (healthCommand) Help() string {
	return "It is for a container's health check. A broker or database that is down does not fail it, since a restart would not help."
}

func (h healthCommand) Run(c *console) error {
	if err := h.ping(); err != nil {
		// Docker reserves the exit status 2.
		return fmt.Errorf("%v", err) //nolint:errorlint // See above.
	}
	_, err := fmt.Fprintln(c.out, "The agent is running.")
	return err
}

func (h healthCommand) ping() error {
	cfg, err := h.load()
	if err != nil {
		return err
	}
	return admin.Ping(context.Background(), cfg)
}
