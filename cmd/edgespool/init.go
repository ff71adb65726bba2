package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/cmd/edgespool/setup"
	"github.com/edgespool/edgespool/packaging/service"
)

type initCommand struct {
	Config string `short:"c" placeholder:"FILE" help:"File to write; by default ${system_config} if the service is installed, or else ./edgespool.yaml."`
	Force  bool   `help:"Replace the file if there is one."`

	Broker         string          `placeholder:"URL" help:"MQTT broker to subscribe to. Without one, devices publish to the agent's own."`
	BrokerUsername string          `placeholder:"NAME" env:"MQTT_USERNAME" help:"Account at the broker; its password is $$MQTT_PASSWORD."`
	BrokerCA       string          `name:"broker-ca" placeholder:"FILE" type:"path" help:"PEM file of the authority that signed the broker's certificate."`
	Listen         option.Duration `default:"10s" placeholder:"DURATION" help:"How long to listen to the broker for formats; by default 10s, and 0 for not at all."`
	Routes         string          `placeholder:"LIST" help:"Routes, in place of listening: topic=format or a preset, with commas between them, as in 'tele/#=tasmota,shelly'. A preset with its own base topic is z2m=zigbee2mqtt."`
	Timezone       string          `placeholder:"ZONE" help:"Zone of the devices' clocks, for every route. Tasmota needs none."`

	Sink     string `placeholder:"KIND" help:"Where records go: influxdb1, influxdb2, influxdb3, iotdb or file, which is the default."`
	URL      string `help:"The database's address; by default this machine."`
	Database string `placeholder:"NAME" help:"The database or bucket; by default edgespool."`
	Org      string `placeholder:"NAME" help:"The organisation, for InfluxDB 2."`
	Username string `placeholder:"NAME" help:"Account at InfluxDB 1 or IoTDB."`
}

func (initCommand) Help() string {
	return "On a terminal, and without --sink, it asks for what the flags leave open. Passwords and tokens are asked for, or taken from " +
		"MQTT_PASSWORD, INFLUX_TOKEN, INFLUX_PASSWORD and IOTDB_PASSWORD, and go into a secrets file beside the configuration."
}

func (k initCommand) Run(c *console) error {
	path := k.target()
	if _, err := os.Lstat(path); err == nil && !k.Force {
		return misusef("%s exists; add --force to replace it, or name another file with -c", path)
	} else if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run this as an administrator, or name another file with -c", err)
	}
	ask := setup.Silent
	if k.Sink == "" && isTerminal(c.in) {
		ask = setup.Prompter(c.in.(*os.File), c.log)
	}
	plan, err := k.plan(c, ask)
	if err != nil {
		return err
	}
	plan.Schema, plan.OutDir = schemaName, "data/out"
	forService := path == service.ConfigFile()
	if forService {
		plan.OutDir = filepath.Join(service.DataDir(), "out")
	}
	text := plan.YAML()
	cfg, err := config.ParseWithSecrets(text, path, plan.Secrets, catalog())
	if err != nil {
		faults, _ := errors.AsType[config.Faults](err)
		var causes strings.Builder
		for _, fault := range faults {
			fmt.Fprintf(&causes, "\n  %s: %s", fault.Key, fault.Cause)
		}
		return misusef("nothing was written, as the configuration would not be valid:%s", &causes)
	}
	if err := saveConfig(path, []byte(text), plan.Secrets); err != nil {
		return err
	}
	fmt.Fprintf(c.out, "Wrote %s.\n", path)
	if len(plan.Secrets) > 0 {
		fmt.Fprintf(c.out, "Its secrets are in %s.\n", config.SecretsFile(path))
	}
	switch _, err := admin.Health(context.Background(), cfg); {
	case err == nil:
		fmt.Fprintln(c.out, "An agent is running. Next: edgespool reload -c", path)
	case forService:
		fmt.Fprintln(c.out, "Next: edgespool service start")
	default:
		fmt.Fprintln(c.out, "Next: edgespool run -c", path)
	}
	return nil
}

func (k initCommand) target() string {
	if named := cmp.Or(k.Config, os.Getenv("EDGESPOOL_CONFIG")); named != "" {
		return named
	}
	if _, err := os.Stat(filepath.Dir(service.ConfigFile())); err == nil {
		return service.ConfigFile()
	}
	return cmp.Or(present(configName), configName) // A new .yaml would hide the .yml that is in use.
}

func (k initCommand) plan(c *console, ask setup.Asker) (*setup.Plan, error) {
	p := &setup.Plan{
		Broker: k.Broker, BrokerUsername: k.BrokerUsername, BrokerCA: k.BrokerCA, Timezone: k.Timezone,
		Sink: k.Sink, URL: k.URL, Database: k.Database, Org: k.Org, Username: k.Username,
	}
	if k.Routes != "" {
		routes, err := config.ParseRoutes(k.Routes)
		if err != nil {
			return nil, misusef("--routes: %w", err)
		}
		for _, r := range routes {
			p.Routes = append(p.Routes, setup.Route{Preset: r.Preset, Topic: r.Topic, Format: r.Format})
		}
	}
	if err := p.AskBroker(ask); err != nil {
		return nil, misuse{err}
	}
	if trial := *p; k.Sink != "" {
		// Nothing more is asked, so a wrong flag need not wait for the listening.
		if err := trial.AskRest(setup.Silent); err != nil {
			return nil, misuse{err}
		}
	}
	if p.Broker != "" && p.Routes == nil && k.Listen > 0 {
		if err := k.discover(c, p); err != nil {
			return nil, err
		}
	}
	if err := p.AskRest(ask); err != nil {
		return nil, misuse{err}
	}
	return p, nil
}

func (k initCommand) discover(c *console, p *setup.Plan) error {
	ctx, stop := untilInterrupted()
	defer stop()
	fmt.Fprintf(c.log, "Listening to the broker for %v.\n", k.Listen)
	samples, err := setup.Listen(ctx, p, time.Duration(k.Listen))
	if err != nil {
		return fmt.Errorf("%w; to go on without the broker, give --routes or --listen 0", err)
	}
	var unknown []string
	p.Routes, unknown = setup.Propose(samples, catalog())
	for _, r := range p.Routes {
		if r.Preset != "" {
			fmt.Fprintf(c.log, "  The preset %s fits: %s\n", r.Preset, r.Note)
		} else {
			fmt.Fprintf(c.log, "  %s is %s: %s\n", printable(r.Topic), r.Format, r.Note)
		}
	}
	if len(unknown) > 0 {
		fmt.Fprintf(c.log, "  No route is proposed for %d topics, such as %q.\n", len(unknown), unknown[0])
	}
	if len(p.Routes) == 0 {
		fmt.Fprintln(c.log, "  No readings were heard, so the routes are only examples. Edit them, or try a longer --listen.")
	}
	return nil
}

// saveConfig writes a configuration, its secrets, and the schema that an editor finds beside it.
func saveConfig(path string, text []byte, secrets map[string]string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	if len(secrets) > 0 {
		if err := config.AddSecrets(config.SecretsFile(path), secrets); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), schemaName), config.Schema(catalog()), 0o644); err != nil {
		return err
	}
	return config.WriteFile(path, text, 0o640)
}
