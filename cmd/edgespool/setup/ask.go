package setup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"golang.org/x/term"
)

// A Question asks for one value.
type Question struct {
	Text string
	// Default stands for an empty answer.
	Default string
	// Secret keeps the answer off the screen.
	Secret bool
	// Check, if set, says what is wrong with an answer.
	Check func(answer string) error
}

// An Asker gets answers.
type Asker func(Question) (string, error)

// Silent gives every default.
func Silent(q Question) (string, error) { return q.Default, nil }

// Prompter asks a person at a terminal, and again after a wrong answer.
func Prompter(in *os.File, out io.Writer) Asker {
	ask := askOnce(in, out)
	return func(q Question) (string, error) {
		for {
			answer, err := ask(q)
			if err != nil || q.Check == nil {
				return answer, err
			}
			wrong := q.Check(answer)
			if wrong == nil {
				return answer, nil
			}
			fmt.Fprintf(out, "  %v\n", wrong)
		}
	}
}

func askOnce(in *os.File, out io.Writer) Asker {
	lines := bufio.NewReader(in)
	return func(q Question) (answer string, err error) {
		if fmt.Fprint(out, q.Text); q.Default != "" {
			fmt.Fprintf(out, " [%s]", q.Default)
		}
		if fmt.Fprint(out, ": "); q.Secret {
			answer, err = ReadSecret(int(in.Fd()))
			fmt.Fprintln(out)
		} else {
			answer, err = lines.ReadString('\n')
			answer = strings.TrimSpace(answer)
		}
		if err != nil {
			return "", errors.New("no answer; nothing was written")
		}
		return cmp.Or(answer, q.Default), nil
	}
}

// ReadSecret reads a line without showing it, and turns the echo back on even after Ctrl-C.
func ReadSecret(terminal int) (string, error) {
	state, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var secret []byte
	done := make(chan error, 1)
	go func() {
		var err error
		secret, err = term.ReadPassword(terminal)
		done <- err
	}()
	select {
	case err := <-done:
		return string(secret), err
	case <-interrupted.Done():
		return "", errors.Join(interrupted.Err(), term.Restore(terminal, state))
	}
}

// An interview skips what is known, and everything after an error.
type interview struct {
	*Plan
	ask Asker
	err error
}

func (i *interview) value(value *string, q Question) {
	if i.err == nil && *value == "" {
		*value, i.err = i.ask(q)
	}
	if i.err == nil && q.Check != nil {
		i.err = q.Check(*value)
	}
}

func (i *interview) secret(variable, text string) {
	value := os.Getenv(variable)
	if i.value(&value, Question{Text: text, Secret: true}); value == "" {
		return
	}
	if i.Secrets == nil {
		i.Secrets = map[string]string{}
	}
	i.Secrets[variable] = value
}

func (i *interview) refuse(wrong bool, cause string) {
	if i.err == nil && wrong {
		i.err = errors.New(cause)
	}
}

// AskBroker completes the input.
func (p *Plan) AskBroker(ask Asker) error {
	i := &interview{Plan: p, ask: ask}
	i.value(&p.Broker, Question{Text: "MQTT broker to read, such as tcp://127.0.0.1:1883 (none: devices publish to the agent)", Check: checkBroker})
	if p.Broker != "" {
		i.value(&p.BrokerUsername, Question{Text: "User name at the broker (none: anonymous)"})
	} else {
		i.value(&p.BrokerUsername, Question{Text: "User name for the devices (none: only this machine may publish)"})
	}
	if p.BrokerUsername != "" {
		i.secret(brokerPassword, "Its password")
		i.refuse(p.Broker == "" && p.Secrets[brokerPassword] == "", "the devices' account needs a password; type one, or set "+brokerPassword)
	}
	i.refuse(p.Broker == "" && p.BrokerCA != "", "--broker-ca goes with --broker")
	return i.err
}

// AskRest completes routes and sink.
func (p *Plan) AskRest(ask Asker) error {
	i := &interview{Plan: p, ask: ask}
	i.value(&p.Sink, Question{Text: "Where records go: " + kinds, Default: "file", Check: checkSink})
	p.Sink = sinkKind(p.Sink)
	if p.Sink == "file" {
		i.refuse(p.URL+p.Database+p.Org+p.Username != "", "a database's settings need --sink with its kind: "+kinds)
		return i.err
	}
	i.value(&p.URL, Question{Text: "Its address", Default: sinkURLs[p.Sink], Check: p.checkURL})
	i.value(&p.Database, Question{Text: "Database or bucket", Default: "edgespool"})
	switch p.Sink {
	case "influxdb1":
		if i.value(&p.Username, Question{Text: "User name (none: anonymous)"}); p.Username != "" {
			i.secret(influxPassword, "Its password")
		}
	case "influxdb2":
		i.value(&p.Org, Question{Text: "Organisation"})
		fallthrough
	case "influxdb3":
		i.secret(influxToken, "Token")
	case "iotdb":
		i.value(&p.Username, Question{Text: "User name", Default: "root"})
		i.secret(iotdbPassword, "Its password")
		i.refuse(p.Secrets[iotdbPassword] == "", "IoTDB needs a password; type one, or set "+iotdbPassword)
	}
	return i.err
}
