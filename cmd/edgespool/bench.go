package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/cmd/edgespool/simulate"
	"github.com/edgespool/edgespool/cmd/edgespool/sizing"
)

type benchCommand struct {
	configFlag
	Kind   string   `default:"wide" enum:"wide,edgebox,tasmota-sensor,json,single" help:"Sort of simulated devices: wide (1,000 values a message), edgebox, tasmota-sensor, json or single (one value)."`
	Points *float64 `placeholder:"N" help:"How many values a second your site sends, to work out how long an outage the disk can hold; by default what is usual for the kind."`
}

func (benchCommand) Help() string {
	return "It works for half a minute in a temporary folder on the spool's volume, and touches neither the spool nor any broker or database. " +
		"An agent that is running meanwhile lowers the figures."
}

const (
	benchFlood = 6 * time.Second
	// These fill two blocks, of few large records or many small ones.
	benchPoints, benchMessages = 300_000, 3000

	benchConfig = `
inputs: {none: {type: broker}}
routes:
  - {topic: "tele/#", format: tasmota}
  - {topic: "edgeData/+", format: edgebox}
  - {topic: "point/{device}", format: value}
  - {topic: "{group}/{device}", format: json}
sinks: {standin: {type: influxdb, version: 1, url: "http://%s", database: bench}}
`
)

func (b benchCommand) Run(c *console) error {
	if b.Points != nil && !(*b.Points > 0 && *b.Points < math.MaxInt64) {
		return misusef("--points is a positive number of points a second")
	}
	cfg, err := b.load()
	if err != nil {
		return err
	}
	fleet, err := simulate.NewFleet(b.Kind, 0, 1)
	if err != nil {
		return err
	}
	perMessage := fleet.Next(time.Now()).Points
	volume := cfg.Spool.Dir.Existing()
	dir, err := os.MkdirTemp(volume, "edgespool-bench-")
	if err != nil {
		return fmt.Errorf("make a temporary folder on the spool's volume: %w", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	ctx, stop := untilInterrupted()
	defer stop()
	report, err := runTrial(ctx, sizing.Trial{
		Dir: dir, MaxSize: int64(cfg.Spool.MaxSize), Flood: benchFlood,
		Messages: fleet.Take(min(benchPoints/perMessage, benchMessages), time.Now()),
		Progress: func(step string) { fmt.Fprintf(c.log, "%s...\n", step) },
	})
	if ctx.Err() != nil {
		return errors.New("interrupted")
	} else if err != nil {
		return err
	}
	usual := fleet.Rate() * float64(perMessage)
	if b.Points != nil {
		usual = *b.Points
	}
	fmt.Fprintf(c.out, "Volume      %s\nMessages    %s, of %d points each\n", volume, b.Kind, perMessage)
	printSizing(c.out, report, usual)
	return nil
}

// runTrial adds routes, and a real InfluxDB sink whose server takes everything and keeps nothing.
func runTrial(ctx context.Context, trial sizing.Trial) (report sizing.Report, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return report, err
	}
	defer func() { _ = listener.Close() }()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(http.StatusNoContent)
		}))
	}()
	cfg, err := config.Parse(fmt.Sprintf(benchConfig, listener.Addr()), configName, catalog())
	if err != nil {
		return report, err
	}
	trial.Routes = cfg.Routes
	if trial.Sink, err = cfg.Sinks[0].Options.Open(sink.Env{Log: slog.New(slog.DiscardHandler), Dial: new(net.Dialer).DialContext}); err != nil {
		return report, err
	}
	defer func() { _ = trial.Sink.Close() }()
	return trial.Run(ctx)
}

func printSizing(out io.Writer, r sizing.Report, pointsPerSecond float64) {
	perDay := r.BytesPerPoint * pointsPerSecond * (24 * time.Hour).Seconds()
	fmt.Fprintf(out, "Sync        %.1f ms, at worst %.1f ms\n", r.Sync.Seconds()*1000, r.SlowestSync.Seconds()*1000)
	fmt.Fprintf(out, "Stores      %s points/s\n", threeDigits(r.Stored))
	fmt.Fprintf(out, "Delivers    %s points/s, if the link and the database keep up\n", threeDigits(r.Delivered))
	fmt.Fprintf(out, "Backlog     %.2f bytes a point, with room for %s\n", r.BytesPerPoint, byteSize(r.Room))
	fmt.Fprintf(out, "Outage      %s days at %s points/s\n", threeDigits(float64(r.Room)/perDay), threeDigits(pointsPerSecond))
}

func threeDigits(f float64) string {
	if f >= 1000 {
		unit := math.Pow10(int(math.Log10(f)) - 2)
		return humanize.Commaf(math.Round(f/unit) * unit)
	}
	return fmt.Sprintf("%.3g", f)
}
