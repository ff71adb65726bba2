package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/edgespool/edgespool/agent"
	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/logging"
	"github.com/edgespool/edgespool/agent/memory"
	"github.com/edgespool/edgespool/agent/option"
	"github.com/edgespool/edgespool/packaging/service"
)

type runCommand struct {
	configFlag
}

func (runCommand) Help() string {
	return "With no configuration at all, it runs a broker on 127.0.0.1:1883 and writes the records to files under ./data. " +
		"SIGTERM or Ctrl-C stops it within five seconds, with all that it acknowledged on disk."
}

func (r runCommand) Run(c *console) error {
	ctx, stop := untilInterrupted()
	defer stop()
	cfg, err := r.load()
	if err != nil {
		return err
	}
	if err := service.AdoptAccount(string(cfg.Spool.Dir)); err != nil {
		return err
	}
	return serve(ctx, cfg, c.log, func(live func()) { service.NotifySystemd(ctx, live) })
}

// serve is the one start-up path, for a console and a service alike. It calls ready once the agent
// takes messages, and returns when ctx has ended.
func serve(ctx context.Context, cfg *config.Config, logs io.Writer, ready func(live func())) error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(cfg.Log.Level)); err != nil {
		return err
	}
	handler := logging.NewHandler(logs, level, cfg.Log.Format == "json")
	defer handler.Flush()
	log := slog.New(handler)
	// Libraries that use the standard loggers get the same limits.
	slog.SetDefault(log)

	memory.TightenForCrowds()
	if limit := memory.Tune(); limit > 0 {
		log.Info("heeding the control group's memory limit", "limit", option.Size(limit))
	}
	if cfg.File == "" && !config.InEnvironment() {
		log.Warn("no configuration file found; using the built-in one", "looked_for", configName+", "+systemConfig(), "spool", cfg.Spool.Dir)
	}
	for _, warning := range cfg.Warnings {
		log.Warn("part of the configuration has no effect", "file", fmt.Sprintf("%s:%d", warning.File, warning.Line), "key", warning.Key, "cause", warning.Cause)
	}
	return agent.Run(ctx, cfg, agent.Host{Version: buildVersion(), Log: log, Ready: func(live func()) {
		memory.ReleaseCode()
		ready(live)
	}})
}
