// Package tcp is the input that takes one message a line over TCP.
package tcp

import (
	"context"
	"net"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/accept"
	"github.com/edgespool/edgespool/agent/input/listener"
)

// Options are the keys of a tcp input.
type Options struct {
	listener.Options `yaml:",inline"`
	Answers          bool `yaml:"answers" help:"Answer each line once it is on disk. Turn it off for devices that never read."`
}

// NewOptions returns the defaults.
func NewOptions() input.Options {
	return &Options{Options: listener.Defaults("127.0.0.1:8094"), Answers: true}
}

// Open implements input.Options.
func (o *Options) Open(env input.Env) (input.Input, error) {
	l, err := listener.New(&o.Options, env)
	if err != nil {
		return nil, err
	}
	sockets, err := l.ListenTCP()
	if err != nil {
		return nil, err
	}
	return &server{l, sockets, o.Answers}, nil
}

type server struct {
	*listener.Listener
	sockets net.Listener
	answers bool
}

// Run implements input.Input.
func (s *server) Run(ctx context.Context) {
	s.Listening(s.sockets.Addr())
	accept.Each(ctx, s.sockets, func(conn net.Conn) { s.serve(ctx, conn) })
}
