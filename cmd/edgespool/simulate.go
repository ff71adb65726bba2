package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/cmd/edgespool/simulate"
)

type simulateCommand struct {
	URL      string          `default:"tcp://127.0.0.1:1883" help:"Broker: tcp://, mqtts://, ws:// or wss://."`
	Kind     string          `default:"mixed" help:"Sort of devices: ${kinds}."`
	Devices  int             `placeholder:"N" help:"Number of devices; by default what is usual for the kind."`
	Rate     *float64        `placeholder:"N" help:"Messages a second from all devices together, or 0 for no limit; by default as in real life."`
	Count    *int64          `placeholder:"N" help:"Stop after this many messages."`
	Duration option.Duration `placeholder:"DURATION" help:"Stop after this long, such as 30s or 2h."`
	QoS      int             `name:"qos" default:"1" enum:"0,1" help:"MQTT quality of service: 0 or 1."`
	Seed     uint64          `default:"1" help:"The same seed gives the same readings."`
	Username string          `placeholder:"NAME" env:"MQTT_USERNAME" help:"User name for the broker."`
	Password string          `placeholder:"TEXT" env:"MQTT_PASSWORD" help:"Its password. Prefer the variable MQTT_PASSWORD, since other users can see a flag."`
	CA       string          `name:"ca" placeholder:"FILE" help:"PEM file of the authority that signed the broker's certificate."`
}

func (simulateCommand) Help() string {
	return "With no flags it feeds the quick-start agent with Tasmota, EdgeBox and JSON devices until Ctrl-C. " +
		"It ends with a count of what the broker confirmed, and fails if the connection is lost."
}

func (s simulateCommand) Run(c *console) error {
	fleet, err := simulate.NewFleet(s.Kind, s.Devices, s.Seed)
	if err != nil {
		return misuse{err}
	}
	plan, err := s.plan(fleet)
	if err != nil {
		return err
	}
	broker, err := s.broker()
	if err != nil {
		return err
	}
	pace := "as fast as it takes them"
	if plan.Rate > 0 {
		pace = fmt.Sprintf("at %g messages/s", plan.Rate)
	}
	fmt.Fprintf(c.log, "Publishing for %d devices to %s, %s. Ctrl-C stops.\n", fleet.Devices(), broker.URL, pace)
	if isTerminal(c.log) {
		plan.Progress = func(sum simulate.Summary) { fmt.Fprintf(c.log, "%d messages\r", sum.Messages) }
	}

	ctx, stop := untilInterrupted()
	defer stop()
	sum, err := simulate.Publish(ctx, broker, plan, fleet.Next)
	if sum != (simulate.Summary{}) {
		seconds := max(sum.Elapsed, time.Millisecond).Seconds()
		fmt.Fprintf(c.out, "Published %d messages (%d points, %s) in %.1f s: %.0f messages/s, %.0f points/s.\n",
			sum.Messages, sum.Points, byteSize(sum.Bytes), seconds, float64(sum.Messages)/seconds, float64(sum.Points)/seconds)
	}
	if sum.Unconfirmed > 0 {
		fmt.Fprintf(c.out, "Another %d were sent but not confirmed.\n", sum.Unconfirmed)
	}
	return err
}

func (s simulateCommand) plan(fleet *simulate.Fleet) (simulate.Plan, error) {
	plan := simulate.Plan{Rate: fleet.Rate(), Duration: time.Duration(s.Duration), QoS: byte(s.QoS)}
	if s.Rate != nil {
		if plan.Rate = *s.Rate; plan.Rate != 0 && !(plan.Rate >= 1e-6) {
			return plan, misusef("--rate is a positive number of messages a second, or 0 for no limit")
		}
	}
	if s.Count != nil {
		if plan.Count = *s.Count; plan.Count < 1 {
			return plan, misusef("--count is at least 1; leave it out for no limit")
		}
	}
	return plan, nil
}

// broker moves any credentials out of the URL, which is printed.
func (s simulateCommand) broker() (simulate.Broker, error) {
	parsed, err := option.BrokerOptions{URL: option.Secret(s.URL), Protocol: "5"}.Parse() // 5 takes a password alone.
	if err != nil {
		return simulate.Broker{}, misusef("--%w", err)
	}
	u, _ := url.Parse(option.WithScheme(s.URL, "tcp")) // It has been parsed once.
	u.User, u.Host = nil, parsed.Address
	broker := simulate.Broker{URL: u.String(), Username: cmp.Or(parsed.Username, s.Username), Password: option.Secret(cmp.Or(parsed.Password, s.Password))}
	if broker.TLS, err = (option.TLS{CA: option.Path(s.CA)}).Client(); err != nil {
		return broker, misusef("--ca: %w", errors.Unwrap(err))
	}
	return broker, nil
}
