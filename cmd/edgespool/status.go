package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/centre"
	"github.com/edgespool/edgespool/agent/status"
)

const watchEvery, gatewaysTimeout = 2 * time.Second, 3 * time.Second

type statusCommand struct {
	JSON  bool `help:"Print JSON; with --watch, a line each time." xor:"json"`
	Watch bool `short:"w" help:"Print it anew every two seconds, until Ctrl-C." xor:"watch"`
	Link  bool `help:"Print only a link to the status page. It works once, and lets that browser tab replay dead letters." xor:"json,watch"`
	configFlag
}

func (s *statusCommand) Run(c *console) error {
	return s.runJob(c, func(j *job) error {
		switch {
		case s.Link:
			link, err := admin.NewLink.Call(j.ctx, j.client, struct{}{})
			if err == nil {
				_, err = fmt.Fprintln(j.out, link.URL)
			}
			return err
		case s.Watch:
			return s.watch(j)
		}
		report, err := j.status()
		if err != nil {
			return err
		}
		if s.JSON {
			return printJSON(j.out, report, "  ")
		}
		// A log or a mail should not hold a ticket.
		if report.Page != "" && isTerminal(j.out) {
			if link, err := admin.NewLink.Call(j.ctx, j.client, struct{}{}); err == nil {
				report.Page = link.URL
			}
		}
		if err := printStatus(j.out, &report, time.Now(), paletteFor(j.out)); err != nil {
			return err
		}
		return printGateways(j)
	})
}

// shownGateways are the first of the list, where those that are offline stand.
const shownGateways = 10

// printGateways comes last, since it has to ask the database. If that is down, the lines above say so.
func printGateways(j *job) error {
	if !centre.Is(j.client.Config) {
		return nil
	}
	ctx, cancel := context.WithTimeout(j.ctx, gatewaysTimeout)
	defer cancel()
	gateways, err := askCentre(&job{ctx: ctx, client: j.client}, admin.ListGateways, centre.Gateways, centre.Window{Limit: shownGateways})
	if err != nil || gateways.Total == 0 {
		return nil
	}
	fmt.Fprintf(j.out, "\nGateways: %s online, %s offline; see: edgespool query gateways\n",
		grouped(uint64(gateways.Online)), grouped(uint64(gateways.Total-gateways.Online)))
	page := fleet.Page{Columns: []string{"gateway", "online", "backlog", "version"}}
	if err := json.Unmarshal(gateways.Gateways, &page.Rows); err != nil {
		return err
	}
	return printPage(j.out, page, false)
}

func (j *job) status() (status.Status, error) {
	report, err := admin.GetStatus.Call(j.ctx, j.client, struct{}{})
	if errors.Is(err, admin.ErrNoSpool) {
		return status.NeverRun(j.client.Config, j.client.Version, err), nil
	}
	return report, err
}

// watch goes on through restarts of the agent.
func (s *statusCommand) watch(j *job) error {
	for first := true; ; first = false {
		var frame bytes.Buffer
		switch report, err := j.status(); {
		case j.ctx.Err() != nil:
			return nil
		case err != nil && first:
			return err
		case err != nil && s.JSON:
			_ = printJSON(&frame, map[string]string{"error": err.Error()}, "") // A buffer takes all.
		case err != nil:
			fmt.Fprintln(&frame, printable(err.Error()))
		case s.JSON:
			_ = printJSON(&frame, report, "")
		default:
			_ = printStatus(&frame, &report, time.Now(), paletteFor(j.out))
		}
		text := frame.String()
		if !s.JSON {
			text = asFrame(j.out, text)
		}
		if _, err := io.WriteString(j.out, text); err != nil {
			return err
		}
		select {
		case <-time.After(watchEvery):
		case <-j.ctx.Done():
			return nil
		}
	}
}

// asFrame makes text replace what a terminal shows, without a flicker.
func asFrame(out io.Writer, text string) string {
	if !takesEscapes(out) {
		return "--- " + localTime(time.Now()) + "\n" + text + "\n"
	}
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	lines := strings.Split(text, "\n")
	if width, height, err := term.GetSize(int(out.(*os.File).Fd())); err == nil && width > 0 && height > 0 {
		for i, line := range lines {
			// More would scroll the verdict off the top.
			if height -= 1 + len(line)/width; height < 0 {
				lines = lines[:i]
				break
			}
		}
	}
	return home + strings.Join(lines, clearLine+"\n") + clearBelow
}
