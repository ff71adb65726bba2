package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/centre"
)

type assignCommand struct {
	Device  string `arg:"" help:"The device's name, as queries show it."`
	Gateway string `arg:"" help:"Its new owner."`
	centreFlags
}

func (a *assignCommand) Run(c *console) error {
	return a.atCentre(c, func(j *job) error {
		done, err := askCentre(j, admin.Assign, centre.Assign, centre.Handover{Sink: a.Sink, Tenant: a.Tenant, Device: a.Device, Gateway: a.Gateway})
		if err != nil {
			return err
		}
		if done.Warning != "" {
			fmt.Fprintln(c.log, "warning:", done.Warning)
		}
		known, err := j.queryCentre(fleet.Query{Of: "gateways", Sink: a.Sink, Tenant: a.Tenant, Gateway: a.Gateway})
		if err == nil && len(known.Rows) == 0 {
			fmt.Fprintf(c.log, "warning: no gateway named %s has reported yet; see: edgespool query gateways\n", a.Gateway)
		}
		if a.JSON {
			return printJSON(c.out, done, "  ")
		}
		_, err = fmt.Fprintf(c.out, "%s belongs to %s, with the token %d.\n", printable(done.Device), done.Gateway, done.Token)
		return err
	})
}

type sendCommand struct {
	Type      string            `arg:"" help:"read, write or custom."`
	Device    string            `arg:"" help:"The device's name."`
	Point     string            `arg:"" help:"The point, or the code of a custom command."`
	Value     string            `arg:"" optional:"" help:"What to write."`
	Param     map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"A parameter of a custom command; may be repeated."`
	ID        string            `placeholder:"ID" help:"An id of your own. A command that is sent again under its id does not run again."`
	Gateway   string            `placeholder:"NAME" help:"The device's gateway, over a link. It is needed if no gateway, or several, have reported the device."`
	ExpiresIn option.Duration   `default:"10s" placeholder:"DURATION" help:"How long the command may wait for its gateway and device: 10s by default, and 1h at most."`
	Wait      option.Duration   `default:"30s" placeholder:"DURATION" help:"How long to wait for the result: 30s by default, or 0 for not at all."`
	centreFlags
}

func (s *sendCommand) Run(c *console) error {
	return s.atCentre(c, func(j *job) error {
		receipt, err := askCentre(j, admin.Send, centre.Send, centre.Order{
			Sink: s.Sink, Tenant: s.Tenant, ID: cmp.Or(s.ID, rand.Text()), Gateway: s.Gateway,
			Type: s.Type, Device: s.Device, Point: s.Point, Value: s.Value, Params: s.Param, ExpiresIn: s.ExpiresIn,
		})
		if err != nil {
			return err
		}
		fmt.Fprintf(c.log, "Sent to %s under the id %s.\n", receipt.Gateway, receipt.ID)
		row, result, err := s.await(j, receipt.ID)
		if err != nil {
			return err
		}
		if s.JSON {
			err = printJSON(c.out, row, "  ")
		} else {
			_, err = fmt.Fprintln(c.out, strings.TrimSpace(result.Status+" "+printable(result.Response)))
		}
		switch {
		case err != nil || result.Status == fleet.Success || s.Wait == 0 && result.Code == "":
			return err
		case result.Code == "":
			return fmt.Errorf("no result has come yet, and the command may still have run; look with: edgespool query commands --tenant %s --id %s", s.Tenant, receipt.ID)
		}
		return fmt.Errorf("%s: %s", printable(result.Code), printable(result.Message))
	})
}

// await returns the command's row once it has a result, or the wait is over.
func (s *sendCommand) await(j *job, id string) (row json.RawMessage, result fleet.Result, err error) {
	deadline := time.Now().Add(time.Duration(s.Wait))
	for pause := 100 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		page, err := j.queryCentre(fleet.Query{Of: "commands", Sink: s.Sink, Tenant: s.Tenant, ID: id})
		if err != nil {
			return nil, result, err
		}
		if len(page.Rows) == 0 {
			return nil, result, fmt.Errorf("the command %s is no longer listed", id)
		}
		err = json.Unmarshal(page.Rows[0], &result)
		if err != nil || result.Status != fleet.Pending && result.Status != fleet.Unanswered || time.Now().After(deadline) {
			return page.Rows[0], result, err
		}
		select {
		case <-time.After(pause):
		case <-j.ctx.Done():
			return page.Rows[0], result, nil // The caller says that it may still run.
		}
	}
}

type retireCommand struct {
	Gateway string `arg:"" help:"The gateway's name, as queries show it."`
	centreFlags
}

func (*retireCommand) Help() string {
	return "The gateway must be offline. It leaves the lists with its devices and raised alarms; its readings and events stay. It returns if it reports again."
}

func (r *retireCommand) Run(c *console) error {
	return r.atCentre(c, func(j *job) error {
		if _, err := askCentre(j, admin.Retire, centre.Retire, centre.Retirement{Sink: r.Sink, Tenant: r.Tenant, Gateway: r.Gateway}); err != nil {
			return err
		}
		if r.JSON {
			return printJSON(c.out, map[string]string{"tenant": r.Tenant, "gateway": r.Gateway}, "  ")
		}
		_, err := fmt.Fprintf(c.out, "%s is retired.\n", printable(r.Gateway))
		return err
	})
}
