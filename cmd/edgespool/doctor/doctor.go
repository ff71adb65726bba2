// Package doctor checks all that a configuration depends on, beside a running agent or without one. It writes
// no data and takes no message.
package doctor

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/agent/status"
)

// The levels of a Finding.
const (
	OK      = "ok"
	Warning = "warning"
	Fault   = "fault"
)

// A Finding is the outcome of one check. All but those that are OK have a remedy.
type Finding struct {
	Level   string `json:"level"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	Remedy  string `json:"remedy,omitempty"`
}

// A Site is what is checked: a configuration and its agent.
type Site struct {
	Config *config.Config
	// Status is the agent's, running or not, unless StatusErr says why there is none.
	Status    status.Status
	StatusErr error
	// Timeout bounds the check of each server. They run at once.
	Timeout time.Duration
}

// Check returns the findings in the order of the configuration.
func Check(ctx context.Context, site *Site) []Finding {
	ctx, cancel := context.WithTimeout(ctx, site.Timeout)
	defer cancel()
	var (
		reports []*report
		running sync.WaitGroup
	)
	// part is the configuration's name for what is checked.
	begin := func(part string, options any, check func(context.Context, *report)) {
		out := &report{subject: part}
		reports = append(reports, out)
		running.Go(func() {
			check(out.peer.Observe(ctx), out)
			site.checkCertificates(out, part, options)
		})
	}
	for _, in := range site.Config.Inputs {
		begin("input "+in.Name, in.Options, func(ctx context.Context, out *report) { site.checkInput(ctx, out, in) })
	}
	for i, r := range site.Config.Routes {
		if check := r.Decoder.Capabilities().CheckServer; check != nil {
			begin(fmt.Sprintf("route %d", i+1), r.Decoder, func(ctx context.Context, out *report) {
				out.subject = "route " + r.Topic
				out.noteResult(check(ctx))
			})
		}
	}
	for _, s := range site.Config.Sinks {
		begin("sink "+s.Name, s.Options, func(ctx context.Context, out *report) { site.checkSink(ctx, out, s) })
	}
	if r := site.Config.Remote; r != nil {
		begin(config.RemotePart, &r.RemoteOptions, site.checkRemote)
	}
	begin("admin", &site.Config.Admin, func(_ context.Context, out *report) { site.checkAdmin(out) })
	begin("disk", nil, func(_ context.Context, out *report) { site.checkDisk(out) })
	running.Wait()

	findings := site.checkAgent()
	for _, out := range reports {
		findings = append(findings, out.findings...)
	}
	return append(findings, checkClock(reports))
}

// A report collects the findings on one subject.
type report struct {
	subject  string
	peer     option.Peer
	findings []Finding
}

func (out *report) note(level, remedy, format string, args ...any) {
	out.findings = append(out.findings, Finding{Level: level, Subject: out.subject, Text: fmt.Sprintf(format, args...), Remedy: remedy})
}

func (out *report) noteResult(proved string, err error) {
	if err == nil {
		out.note(OK, "", "%s", proved)
		return
	}
	text, remedy := diagnose(err)
	out.note(Fault, remedy, "%s", text)
}

func (site *Site) checkAgent() []Finding {
	out := report{subject: "agent"}
	switch {
	case site.StatusErr != nil:
		out.noteResult("", site.StatusErr)
	case site.Status.Running:
		out.note(OK, "", "%s has been running for %s", site.Status.Version, status.Roughly(time.Since(site.Status.Started)))
	case site.Status.Spool.Bytes == 0:
		out.note(OK, "", "it has not run yet")
	default:
		out.note(Warning, "start it with: edgespool run, or: edgespool service start", "it is not running")
	}
	if s := &site.Status; s.Running && len(s.Problems) > 0 {
		out.note(Warning, "see all problems with: edgespool status", "its health is %s: %s", s.Health, s.Problems[0].Text)
	}
	for _, warning := range site.Config.Warnings {
		out.note(Warning, "correct or remove that part of the configuration", "%v", warning)
	}
	if n := site.Status.DeadLetters.Waiting; n > 0 {
		out.note(Warning, "see why with: edgespool dlq list; then replay or purge them", "it holds %s", status.Counted(n, "dead letter"))
	}
	return out.findings
}

func (site *Site) checkInput(ctx context.Context, out *report, in config.Input) {
	running, traits := site.Status.Inputs[in.Name], in.Traits()
	switch {
	case traits.CheckDevices != nil:
		failed := false
		for _, found := range traits.CheckDevices(ctx, site.Status.Running && running.State != "") {
			if found.Device != "" && found.Err != nil {
				found.Err = fmt.Errorf("%s: %w", found.Device, found.Err)
			} else if found.Device != "" {
				found.Proved = found.Device + ": " + found.Proved
			}
			out.noteResult(found.Proved, found.Err)
			failed = failed || found.Err != nil
		}
		if !failed && running.Problem != "" {
			out.noteResult("", fmt.Errorf("the running agent says: %s", running.Problem))
		}
		return
	case traits.Check != nil:
		proved, err := traits.Check(ctx, site.Config.Filters(in.Name))
		if out.noteResult(proved, err); err != nil {
			return
		}
	case running.State == string(drain.Up):
		out.note(OK, "", "the agent is listening")
	default:
		network := "tcp"
		if traits.UDP {
			network = "udp"
		}
		for key, value := range settings(in.Options) {
			if strings.HasSuffix(key, "listen") && value.Kind() == reflect.String && value.String() != "" {
				out.noteResult(value.String()+" is free to listen on", checkFree(network, value.String()))
			}
		}
	}
	if running.Problem != "" {
		out.note(Fault, reloadRemedy+", or another client has its client_id", "the running agent says: %s", running.Problem)
	}
}

const reloadRemedy = "after a change to the configuration, run: edgespool reload; or else it tries again within 30 s, or runs as another user"

func checkFree(network, address string) error {
	if network == "udp" {
		socket, err := net.ListenPacket(network, address)
		if err != nil {
			return err
		}
		return socket.Close()
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	return listener.Close()
}

func (site *Site) checkSink(ctx context.Context, out *report, s config.Sink) {
	proved, err := sink.Check(ctx, s.Options, sink.Env{Name: s.Name, Dial: drain.NewLink(s.Drain).Dial})
	if out.noteResult(proved, err); err != nil {
		return
	}
	switch running := site.Status.Sinks[s.Name]; {
	case running.State == string(drain.Refusing):
		out.note(Fault, "correct that at the server; the records wait in the spool", "it refuses the running agent's records: %s", running.LastError)
	case running.State == string(drain.Down):
		out.note(Fault, reloadRemedy, "the running agent cannot deliver: %s", running.LastError)
	case running.Late && site.Status.Running && running.DrainSeconds == nil:
		out.note(Warning, "check the link's speed and the key bandwidth, or send less with the key only",
			"it is %s behind, and the backlog is not shrinking", status.Roughly(status.Seconds(running.BacklogAgeSeconds)))
	}
}

// openSink opens one apart from the agent's, with no state and no log.
func openSink(s *config.Sink) (sink.Sink, error) {
	return s.Options.Open(sink.Env{Name: s.Name, Log: slog.New(slog.DiscardHandler), Dial: drain.NewLink(s.Drain).Dial})
}

func (site *Site) checkAdmin(out *report) {
	settings := site.Config.Admin
	switch {
	case settings.Listen == config.AdminOff:
		return
	case site.Status.Page != "":
		out.note(OK, "", "the status page is at %s", site.Status.Page)
	default:
		if err := checkFree("tcp", settings.Listen); err != nil {
			out.note(Warning, "choose another admin.listen; the agent runs without the page and the metrics", "%v", err)
		} else {
			out.note(OK, "", "%s is free to listen on", settings.Listen)
		}
	}
	if !admin.IsLoopback(settings.Listen) && settings.TLS.Cert == "" {
		out.note(Warning, "set admin.tls, unless a VPN protects the way", "the token crosses the network in the clear")
	}
}

// settings yields the keys of a pointer to options, and of its optional sections, with their values.
func settings(options any) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		if options == nil {
			return
		}
		all := reflect.ValueOf(options).Elem()
		for _, key := range config.Keys(all.Type()) {
			value := key.In(all)
			if !yield(key.Name, value) {
				return
			}
			if value.Kind() == reflect.Pointer && !value.IsNil() && key.Nested() != nil {
				for name, nested := range settings(value.Interface()) {
					if !yield(name, nested) {
						return
					}
				}
			}
		}
	}
}
