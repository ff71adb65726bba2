package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"pgregory.net/rapid"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/edgebox"
	"github.com/edgespool/edgespool/agent/decode/format/ignore"
	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/format/tasmota"
	"github.com/edgespool/edgespool/agent/decode/format/value"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/broker"
	"github.com/edgespool/edgespool/agent/input/mqtt"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/cmd/edgespool/simulate"
	"github.com/edgespool/edgespool/test/servers"
)

type sinkOptions struct {
	sink.Options `yaml:"-"`
	Dir          string `yaml:"dir"`
}

func (*sinkOptions) Validate() error { return nil }

var catalog = config.Catalog{
	Inputs:  map[string]func() input.Options{"mqtt": mqtt.NewOptions, "broker": broker.NewOptions},
	Formats: map[string]func() format.Options{"edgebox": edgebox.NewOptions, "ignore": ignore.NewOptions, "json": json.NewOptions, "tasmota": tasmota.NewOptions, "value": value.NewOptions},
	Sinks:   map[string]func() sink.Options{"file": func() sink.Options { return &sinkOptions{} }},
}

func load(t rapid.TB, p Plan) *config.Config {
	p.Sink = "file"
	c, err := config.Parse(p.YAML(), "f.yaml", catalog)
	if err != nil || len(c.Warnings) > 0 {
		t.Fatalf("%v %v in\n%s", err, c, p.YAML())
	}
	return c
}

func TestRoutesAreProposedForWhatIsHeard(t *testing.T) {
	samples := Samples{}
	fleet, _ := simulate.NewFleet("mixed", 0, 1)
	for range 100 {
		m := fleet.Next(time.Now())
		samples[m.Topic] = [][]byte{slices.Clone(m.Payload)}
	}
	for topic, payload := range map[string]string{
		"home/plug/tele/SENSOR": `{"ENERGY":{"Power":3}}`, "tele/plug/INFO1": `{"Info1":{"Module":"x"}}`, "stat/plug/POWER": "ON",
		"z2m/hall/state": `{"lux":3}`, "z2m/door/state": `{"open":true}`, "z2m/hall/availability": "online",
		"camera/1": "\xff\xd8\xff", "broken/1": `{"a":`, "uptime": "17", "tele/boiler/flow": "3",
	} {
		samples[topic] = [][]byte{[]byte(payload)}
	}
	routes, unknown := Propose(samples, catalog)
	var got []string
	for _, r := range routes {
		got = append(got, r.Topic+"="+r.Format)
	}
	want := "tele/#=tasmota edgeData/+=edgebox +/+/tele/#=tasmota uptime=value z2m/+/availability=value sensors/{device}=json z2m/+/+=json"
	if strings.Join(got, " ") != want || fmt.Sprint(unknown) != "[broken/1 camera/1 stat/plug/POWER tele/boiler/flow]" {
		t.Errorf("got %v, and no route for %v", got, unknown)
	}
}

func TestProposedRoutesLoadAndDecodeWhatTheyWereProposedFor(t *testing.T) {
	level := rapid.SampledFrom([]string{"a", "b", "", "tele", "SENSOR", "null", "${HOME}", "{x}", "ü: \"y\\", "\n- z", "true"})
	rapid.Check(t, func(t *rapid.T) {
		samples := Samples{}
		for range rapid.IntRange(1, 12).Draw(t, "count") {
			if topic := strings.Join(rapid.SliceOfN(level, 1, 3).Draw(t, "levels"), "/"); topic != "" && topic[0] != '$' {
				samples[topic] = [][]byte{[]byte(rapid.SampledFrom([]string{`{"t":1}`, `{"t":"a"}`, "1.5", "\xff"}).Draw(t, "payload"))}
			}
		}
		routes, unknown := Propose(samples, catalog)
		router, err := route.New(load(t, Plan{Routes: routes}).Routes, route.Env{})
		if err != nil {
			t.Fatal(err)
		}
		for topic, payloads := range samples {
			payload := payloads[0]
			result := router.Decode("", &format.Message{Topic: topic, Payload: payload}, new(record.Batch))
			if len(routes) > 0 && result.Err != nil || result.Records == 0 && payload[0] != 0xff && !slices.Contains(unknown, topic) {
				t.Fatalf("%q %s gives %+v under %+v", topic, payload, result, routes)
			}
		}
	})
}

func TestAnyAnswerIsReadBackAsItWasGiven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.StringN(1, 20, -1), rapid.StringMatching(`[a$\{\}:#'"\\ -]{1,8}`)).Draw(t, "text")
		if strings.ContainsAny(text, "\ufffd\ufdd0\ufdd1\ufdd2") {
			return // The loader keeps these for itself.
		}
		if got := load(t, Plan{OutDir: text}).Sinks[0].Options.(*sinkOptions).Dir; got != text {
			t.Fatalf("%q came back as %q", text, got)
		}
	})
}

func TestListeningHearsEveryTopicOfABroker(t *testing.T) {
	server := servers.StartMosquitto(t, servers.MosquittoOptions{Users: map[string]string{"me": "hunter2"}})
	device := paho.NewClient(paho.NewClientOptions().AddBroker(server.URL).SetUsername("me").SetPassword("hunter2"))
	if token := device.Connect(); token.Wait() && token.Error() != nil {
		t.Fatal(token.Error())
	}
	defer device.Disconnect(0)
	// More than the broker sends without an acknowledgement.
	const topics = 50
	for i := range topics {
		device.Publish(fmt.Sprint("point/", i), 1, true, "1").Wait()
	}
	plan := &Plan{Broker: server.URL, BrokerUsername: "me", Secrets: map[string]string{brokerPassword: "hunter2"}}
	for duration := 50 * time.Millisecond; ; duration *= 2 {
		samples, err := Listen(context.Background(), plan, duration)
		if err != nil || duration > 20*time.Second {
			t.Fatalf("heard %d topics: %v", len(samples), err)
		}
		if len(samples) == topics {
			break
		}
	}
	plan.Secrets[brokerPassword] = "hunter3"
	if _, err := Listen(context.Background(), plan, time.Minute); err == nil || !strings.Contains(err.Error(), "refused") || strings.Contains(err.Error(), "hunter") {
		t.Errorf("a wrong password gives %v", err)
	}
}

func TestAWrongAnswerIsAskedAgain(t *testing.T) {
	keyboard, typist, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer keyboard.Close()
	fmt.Fprint(typist, "http://broker.example\nbroker.example\n\ninfluxdb\nInfluxDB v1\ndb.example:8086\nhttp://db.example:8086\nsite\n\n")
	_ = typist.Close()
	var screen strings.Builder
	p, ask := &Plan{}, Prompter(keyboard, &screen)
	want := &Plan{Broker: "broker.example", Sink: "influxdb1", URL: "http://db.example:8086", Database: "site"}
	if err := errors.Join(p.AskBroker(ask), p.AskRest(ask)); err != nil || !reflect.DeepEqual(p, want) {
		t.Errorf("got %+v and %v after:\n%s", p, err, &screen)
	}
}

func TestOnlyWhatIsUnknownIsAsked(t *testing.T) {
	t.Setenv(brokerPassword, "from the environment")
	t.Setenv(influxToken, "")
	answers := []string{"me", "InfluxDB 2", "", "site", "acme", "typed"}
	ask := func(q Question) (answer string, err error) {
		if answer, answers = answers[0], answers[1:]; q.Secret != (answer == "typed") {
			t.Errorf("%+v was answered with %q", q, answer)
		}
		return cmp.Or(answer, q.Default), nil
	}
	p := &Plan{Broker: "tcp://broker.example"}
	if err := errors.Join(p.AskBroker(ask), p.AskRest(ask)); err != nil || len(answers) > 0 {
		t.Fatal(err, answers)
	}
	want := &Plan{
		Broker: "tcp://broker.example", BrokerUsername: "me", Sink: "influxdb2", URL: "http://127.0.0.1:8086", Database: "site", Org: "acme",
		Secrets: map[string]string{brokerPassword: "from the environment", influxToken: "typed"},
	}
	if !reflect.DeepEqual(p, want) {
		t.Errorf("got %+v", p)
	}
}

func TestATopicsOwnRouteReplacesTheOneThatFailedOnIt(t *testing.T) {
	routes, _ := Propose(Samples{"a/": {[]byte("1.5")}, "a//a": {[]byte("1.5")}, "a/a/a": {[]byte(`{"t":1}`)}}, catalog)
	if got := len(load(t, Plan{Routes: routes}).Routes); got != 3 {
		t.Errorf("the routes are %+v", routes)
	}
}
