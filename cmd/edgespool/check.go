package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/status"
)

type checkCommand struct {
	configArgument
}

func (checkCommand) Help() string {
	return "It lists every fault with its line, and exits with 2 if there is one. It opens no connection and writes no file."
}

func (k checkCommand) Run(c *console) error {
	if err := k.require(); err != nil {
		return err
	}
	cfg, err := k.load()
	if err != nil {
		return err
	}
	if cfg.Remote != nil && cfg.Remote.Unusable != nil {
		fmt.Fprintln(c.log, "The part from the centre that is kept cannot be used with this file:")
		return cfg.Remote.Unusable
	}
	for _, warning := range cfg.Warnings {
		warning.Cause = "warning: " + warning.Cause
		fmt.Fprintln(c.log, warning)
	}
	router, err := route.New(cfg.Routes, route.Env{})
	if err != nil {
		return err
	}
	table := newTable(c.out)
	fmt.Fprintf(table, "%s is valid.\n", cmp.Or(k.path(), "The configuration in the environment"))
	if r := cfg.Remote; r != nil && r.Lacks != "" {
		fmt.Fprintf(table, "remote\t%s has yet to bring %s; until then nothing is acknowledged\n", r.Name, r.Lacks)
	} else if r != nil {
		fmt.Fprintf(table, "remote\t%s\t%s\n", r.Name, r.Stored().Config())
	}
	for _, in := range cfg.Inputs {
		fmt.Fprintf(table, "input\t%s\t%s\n", in.Name, in.Type)
	}
	var listed []string
	for i, r := range cfg.Routes {
		if rival := router.Rival(i); rival != "" {
			fmt.Fprintf(table, "route\t%s\t%s, with the tag topic, since %s could give the same series\n", r.Topic, r.Format, rival)
		} else if r.Preset == "" {
			fmt.Fprintf(table, "route\t%s\t%s\n", r.Topic, r.Format)
		} else if line := fmt.Sprintf("route\t%s\t%s, of the preset %s\n", r.Topic, r.Format, r.Preset); !slices.Contains(listed, line) {
			listed = append(listed, line)
			fmt.Fprint(table, line)
		}
	}
	for _, list := range cfg.Points.Lists() {
		fmt.Fprintf(table, "points\t%s, %s", withShare(list.File, list.Share()), status.Counted(uint64(len(list.Rows)), "row"))
		if len(list.Notes) > 0 {
			fmt.Fprintf(table, "; taken as notes: %s", printable(strings.Join(list.Notes, ", ")))
		}
		fmt.Fprintln(table)
	}
	for _, sink := range cfg.Sinks {
		fmt.Fprintf(table, "sink\t%s\t%s\n", sink.Name, sink.Type)
	}
	limit := "the volume's free space"
	if cfg.Spool.MaxSize > 0 {
		limit = cfg.Spool.MaxSize.String()
	}
	fmt.Fprintf(table, "spool\t%s, up to %s, then %s\n", cfg.Spool.Dir, limit, cfg.Spool.WhenFull)
	fmt.Fprintf(table, "admin\t%s\n", cfg.Admin.Listen)
	return table.Flush()
}

const schemaName = "edgespool.schema.json"

type schemaCommand struct{}

func (schemaCommand) Run(c *console) error {
	_, err := c.out.Write(config.Schema(catalog()))
	return err
}
