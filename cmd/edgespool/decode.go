package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/intake/clock"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/sinks/jsonlines"
)

type decodeCommand struct {
	Format string `short:"f" placeholder:"NAME" help:"Decode by this format with its default settings: ${formats}. With -c, use only that file's routes of this format."`
	Topic  string `short:"t" help:"Topic of the message."`
	JSONL  bool   `name:"jsonl" help:"Read one message a line, as JSON with topic, and payload or payload_base64."`
	Input  string `placeholder:"NAME" help:"Use only the routes that apply to this input."`
	configFlag
}

func (decodeCommand) Help() string {
	return `It reads one payload from standard input and prints {"records":[...]} or {"error":"..."}; a time of null is the receive time. ` +
		"Without --format it uses the routes of the configuration. It exits with 1 if any message fails.\n\n" +
		`  echo '{"temperature":21.5}' | edgespool decode --format json --topic sensors/boiler`
}

func (d decodeCommand) Run(c *console) error {
	routes, err := d.routes()
	if err != nil {
		return err
	}
	router, err := route.New(routes, route.Env{MayWait: true})
	if err != nil {
		return err
	}
	if isTerminal(c.in) {
		fmt.Fprintln(c.log, "Reading from the keyboard; end with Ctrl-D, or on Windows Ctrl-Z and Enter.")
	}
	p := &decodePrinter{router: router, input: d.Input, out: bufio.NewWriter(c.out), log: c.log}
	if d.JSONL {
		err = readMessageLines(flushingReader{c.in, p.out}, d.Topic, p.print)
	} else {
		var payload []byte
		if payload, err = io.ReadAll(io.LimitReader(c.in, input.MaxPayload+1)); err == nil {
			p.print(format.Message{Topic: d.Topic, Payload: payload}, nil)
		}
	}
	if err := errors.Join(err, p.out.Flush()); err != nil {
		return err
	}
	if p.failed > 0 {
		return fmt.Errorf("%d of %d messages could not be decoded", p.failed, p.messages)
	}
	return nil
}

func (d decodeCommand) routes() ([]route.Options, error) {
	known := catalog()
	name := cmp.Or(config.Chosen(d.Format, slices.Concat(slices.Collect(maps.Keys(known.Formats)), known.LeftOut.Formats)), d.Format)
	newOptions := known.Formats[name]
	switch {
	case slices.Contains(known.LeftOut.Formats, name):
		return nil, misusef("this is a slim build, which leaves out %s; install the full build", name)
	case name != "" && newOptions == nil:
		return nil, misusef("unknown format %q; choose from %s", d.Format, formatNames())
	case name != "" && d.Config == "":
		plain := route.Options{Topic: "#", Format: name, Decoder: newOptions(), TopicTag: new(false)}
		if strings.HasPrefix(d.Topic, "$") {
			plain.Topic = d.Topic // No wildcard takes it.
		}
		if err := plain.Decoder.Validate(); err != nil {
			return nil, misusef("the format %s needs settings (%w); write them in a route and use -c", name, err)
		}
		return []route.Options{plain}, nil
	case d.path() == "":
		return nil, misusef("give --format (%s), or -c for the routes of a configuration", formatNames())
	case d.Topic == "" && !d.JSONL:
		return nil, misusef("give --topic, which picks the route")
	}
	routes, err := config.LoadRoutes(d.path(), catalog())
	if d.Input == "" {
		for i := range routes {
			routes[i].Inputs = nil
		}
	}
	return slices.DeleteFunc(routes, func(r route.Options) bool { return name != "" && r.Format != name }), err
}

// A flushingReader lets out what has been printed before it waits, so that a live stream can be watched.
type flushingReader struct {
	in  io.Reader
	out *bufio.Writer
}

func (r flushingReader) Read(p []byte) (int, error) {
	if err := r.out.Flush(); err != nil {
		return 0, err
	}
	return r.in.Read(p)
}

// A decodePrinter prints one line for each message. Errors of writing surface when out is flushed.
type decodePrinter struct {
	router *route.Router
	input  string
	out    *bufio.Writer
	log    io.Writer

	batch            record.Batch
	encoder          jsonlines.Encoder
	line             []byte
	messages, failed int
}

// print decodes m, unless err says that it could not even be read.
func (p *decodePrinter) print(m format.Message, err error) {
	p.messages++
	p.batch.Reset()
	if err == nil {
		err = p.decode(m)
	}
	if err != nil {
		p.failed++
		encoder := json.NewEncoder(p.out)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(map[string]string{"error": err.Error()})
		return
	}
	p.out.WriteString(`{"records":[`)
	for i, r := range p.batch.Records {
		if i > 0 {
			p.out.WriteByte(',')
		}
		p.line = p.encoder.AppendRecord(p.line[:0], &p.batch, i)
		if r.Stamped {
			p.line = append(p.line[:bytes.LastIndex(p.line, []byte(`"time":`))], `"time":null}`...)
		}
		p.out.Write(p.line)
	}
	p.out.WriteString("]}\n")
}

func (p *decodePrinter) decode(m format.Message) error {
	if len(m.Payload) > input.MaxPayload {
		return fmt.Errorf("the payload is larger than %v", option.Size(input.MaxPayload))
	}
	m.Received, m.Arrival = time.Now().UnixNano(), format.Arrival{Live: true, Synchronised: clock.Host.Verified()}
	result := p.router.Decode(p.input, &m, &p.batch)
	switch {
	case !result.Routed:
		fmt.Fprintf(p.log, "message %d: no route takes the topic %q\n", p.messages, format.Excerpt(m.Topic))
	case result.Partial != nil:
		fmt.Fprintf(p.log, "message %d: a field is left out: %q\n", p.messages, result.Partial)
	case result.Err == nil && result.Records == 0 && m.Topic == "":
		fmt.Fprintf(p.log, "message %d: ignored; this format may need --topic\n", p.messages)
	}
	if n := result.Notes[format.NoResult]; n > 0 {
		fmt.Fprintf(p.log, "message %d: %s gave no value\n", p.messages, counted(uint64(n), "formula"))
	}
	return result.Err
}
