package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/value"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/agent/status"
)

const patience = time.Minute

var errTrial = errors.New("told to fail")

// A trial runs an agent in this process, with an input, a format and a sink that note what is done to them.
type trial struct {
	*testing.T
	file   string
	client *admin.Client
	// stop ends the agent, and returns what Run did.
	stop func() error

	mu     sync.Mutex
	source string
	events []string
	// inputs has the latest of each name, and listeners those of all that were ever opened.
	inputs    map[string]*trialInput
	listeners []*net.TCPListener
}

// newTrial also checks, once the test has ended, that no goroutine and no address is left.
func newTrial(t *testing.T) *trial {
	r := &trial{T: t, file: filepath.Join(t.TempDir(), "edgespool.yaml"), inputs: map[string]*trialInput{}}
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() {
		goleak.VerifyNone(t, before)
		for _, listener := range r.listeners {
			if listener.Close() == nil {
				t.Errorf("%v is still bound", listener.Addr())
			}
		}
	})
	return r
}

func (r *trial) load() (*config.Config, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return config.Parse("admin: {listen: 'off'}\n"+r.source, r.file, config.Catalog{
		Inputs:  map[string]func() input.Options{"trial": func() input.Options { return &inputOptions{trial: r} }},
		Formats: map[string]func() format.Options{"trial": func() format.Options { return &formatOptions{} }},
		Sinks:   map[string]func() sink.Options{"trial": func() sink.Options { return &sinkOptions{trial: r} }},
	})
}

// start returns once the agent is ready or has failed.
func (r *trial) start(source string) error {
	r.Helper()
	r.source = source
	cfg, err := r.load()
	if err != nil {
		r.Fatal(err)
	}
	log := slog.New(slog.DiscardHandler)
	ctx, cancel := context.WithCancel(r.Context())
	ready, ended := make(chan struct{}), make(chan error, 1)
	host := Host{Log: log, Level: new(slog.LevelVar), Load: r.load, Ready: func(func()) { r.note("ready"); close(ready) }}
	// Run would give up on a stop that a loaded machine has made slow.
	go func() { ended <- run(ctx, cfg, host) }()
	r.client = &admin.Client{Config: cfg, Log: log, OpenSpool: OpenSpool}
	select {
	case err := <-ended:
		cancel()
		return err
	case <-ready:
	}
	r.stop = sync.OnceValue(func() error { cancel(); return <-ended })
	r.Cleanup(func() { r.must(r.stop()) })
	return nil
}

func (r *trial) reload(source string) error {
	r.mu.Lock()
	r.source = source
	r.mu.Unlock()
	_, err := admin.Reload.Call(r.Context(), r.client, struct{}{})
	return err
}

func (r *trial) status() status.Status {
	r.Helper()
	s, err := admin.GetStatus.Call(r.Context(), r.client, struct{}{})
	r.must(err)
	return s
}

func (r *trial) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *trial) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, fmt.Sprintf(format, args...))
}

// noted returns the events that start with prefix.
func (r *trial) noted(prefix string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(event string) bool { return !strings.HasPrefix(event, prefix) })
}

func (r *trial) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("waited in vain for %s after %q", what, r.noted(""))
		}
	}
}

// awaitOrder waits until these events have happened in this order, with any others between them.
func (r *trial) awaitOrder(want ...string) {
	r.Helper()
	r.await(fmt.Sprintf("%q", want), func() bool {
		left := want
		for _, event := range r.noted("") {
			if len(left) > 0 && event == left[0] {
				left = left[1:]
			}
		}
		return len(left) == 0
	})
}

func (r *trial) input(name string) *trialInput {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.inputs[name]
}

// send hands a number to an input, and does not wait for the commit.
func (r *trial) send(name, topic string, n uint16) {
	r.Helper()
	in := r.input(name)
	<-in.running
	fault, err := in.stream.Submit(&input.Message{Topic: topic, Payload: fmt.Append(nil, n), WantsAck: true, ID: n})
	r.must(cmp.Or(fault, err))
}

type inputOptions struct {
	Label  string        `yaml:"label"`
	Fail   bool          `yaml:"fail"`
	Renews bool          `yaml:"renews"`
	Token  option.Secret `yaml:"token"`
	trial  *trial
}

func (*inputOptions) Validate() error { return nil }

func (o *inputOptions) Traits() (traits input.Traits) {
	if o.Renews {
		traits.Renew = func(running input.Input, filters []string) error {
			o.trial.note("input %s renewed for %s", running.(*trialInput).Name, filters)
			return nil
		}
	}
	return traits
}

func (o *inputOptions) Open(env input.Env) (input.Input, error) {
	if o.Fail {
		return nil, errTrial
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	r := o.trial
	r.note("input %s opened", env.Name)
	in := &trialInput{Env: env, trial: r, label: o.Label, listener: listener, running: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inputs[env.Name], r.listeners = in, append(r.listeners, listener)
	return in, nil
}

type trialInput struct {
	input.Env
	trial    *trial
	label    string
	listener net.Listener
	// running is closed once there is a stream.
	running chan struct{}
	stream  input.Stream
}

func (in *trialInput) Run(ctx context.Context) {
	defer in.trial.note("input %s stopped", in.Name)
	defer in.listener.Close()
	in.stream = in.Intake.Open(input.StreamOptions{})
	defer in.stream.Close()
	close(in.running)
	for {
		ids, err := in.stream.Synced(ctx, nil)
		for _, id := range ids {
			in.trial.note("input %s acknowledged %d", in.Name, id)
		}
		if err != nil {
			return
		}
	}
}

// formatOptions take a number, like those that they embed.
type formatOptions struct {
	value.Options `yaml:"-"`
	Fail          bool `yaml:"fail"`
}

func (o *formatOptions) Open(format.Env) (format.Decoder, error) {
	if o.Fail {
		return nil, errTrial
	}
	return trialDecoder{}, nil
}

type trialDecoder struct{}

func (trialDecoder) Traits() format.Traits { return format.Traits{Measurement: "trial"} }

func (trialDecoder) Decode(m *format.Message, b *format.Builder) error {
	b.Number([]byte("n"), m.Payload)
	return b.End()
}

type sinkOptions struct {
	Fail  bool          `yaml:"fail"`
	Down  bool          `yaml:"down"`
	Token option.Secret `yaml:"token"`
	// Expiring has its server show a certificate with a day left.
	Expiring bool `yaml:"expiring"`
	trial    *trial
}

func (*sinkOptions) Validate() error   { return nil }
func (*sinkOptions) Roles() sink.Roles { return sink.Roles{} }

func (o *sinkOptions) Open(env sink.Env) (sink.Sink, error) {
	if o.Fail {
		return nil, errTrial
	}
	o.trial.note("sink %s opened", env.Name)
	return &trialSink{o, env.Name}, nil
}

type trialSink struct {
	*sinkOptions
	name string
}

func (*trialSink) Traits() sink.Traits { return sink.Traits{BatchPoints: 100} }

func (s *trialSink) Connect(ctx context.Context) error {
	if s.Down {
		return errTrial
	}
	if s.Expiring {
		chain := []*x509.Certificate{{NotAfter: time.Now().Add(24 * time.Hour)}}
		option.PeerOf(ctx).SawTLS(tls.ConnectionState{PeerCertificates: chain, VerifiedChains: [][]*x509.Certificate{chain}})
	}
	return nil
}

func (s *trialSink) Write(_ context.Context, batch *record.Batch) sink.Result {
	for i, r := range batch.Records {
		s.trial.note("sink %s wrote %s %v", s.name, r.Series.Measurement(), batch.Values(i)[0].Float())
	}
	return sink.Result{Verdict: sink.Written}
}

func (s *trialSink) Close() error {
	s.trial.note("sink %s closed", s.name)
	return nil
}
