package email

import (
	"cmp"
	"errors"
	"net"
	"net/mail"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/notice"
)

// Options are the keys of an email sink.
type Options struct {
	URL      string          `yaml:"url" required:"true" help:"The mail server: smtp://HOST for STARTTLS on port 587, or smtps://HOST for TLS on port 465. Another port may follow."`
	StartTLS bool            `yaml:"starttls" help:"Whether smtp:// insists on TLS. Turn it off only for a relay at the site; no password is sent then."`
	TLS      option.TLS      `yaml:"tls" help:"Certificates for the mail server."`
	Username string          `yaml:"username" help:"The account at the mail server."`
	Password option.Secret   `yaml:"password" help:"That account's password."`
	From     string          `yaml:"from" required:"true" help:"The sender, as site7@example.com or Site 7 <site7@example.com>."`
	To       []string        `yaml:"to" required:"true" help:"The recipients."`
	Timeout  option.Duration `yaml:"timeout" help:"How long one message may take."`
	Notice   notice.Options  `yaml:",inline"`
}

// NewOptions returns the defaults.
func NewOptions() sink.Options {
	return &Options{StartTLS: true, Timeout: option.Duration(time.Minute), Notice: notice.DefaultOptions(time.Minute)}
}

// Roles implements sink.Options.
func (*Options) Roles() sink.Roles { return sink.Roles{} }

// Validate implements sink.Options.
func (o *Options) Validate() error {
	_, err := o.Open(sink.Env{})
	return err
}

// Open implements sink.Options.
func (o *Options) Open(env sink.Env) (sink.Sink, error) {
	server, serverFault := o.server(env)
	from, to, addressFault := o.addresses()
	writer, noticeFault := o.Notice.Writer()
	if err := errors.Join(serverFault, addressFault, noticeFault, option.CheckTimeout(o.Timeout)); err != nil {
		return nil, err
	}
	return &email{server: server, env: env, from: from, to: to, writer: writer, pause: time.Duration(o.Notice.Pause), deferred: map[string]time.Time{}}, nil
}

func (o *Options) server(env sink.Env) (*server, error) {
	u, err := option.ParseHostURL(o.URL, "smtp://HOST:587 or smtps://HOST:465", "smtp", "smtps")
	if err != nil {
		return nil, err
	}
	if (o.Username == "") != (o.Password == "") {
		return nil, option.Faultf("password", "username and password go together; give both")
	}
	s := &server{dial: env.Dial, timeout: time.Duration(o.Timeout), username: o.Username, password: strings.TrimRight(string(o.Password), "\r\n")}
	// Port 465 speaks TLS from the start, however the address is spelled.
	if s.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "587")); u.Scheme == "smtps" || u.Port() == "465" {
		s.address, s.implicitTLS = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "465")), true
	}
	switch {
	case s.implicitTLS || o.StartTLS:
		if s.tls, err = o.TLS.Client(); err != nil {
			return nil, err
		}
		s.tls.ServerName = cmp.Or(s.tls.ServerName, u.Hostname())
	case o.Username != "":
		return nil, option.Faultf("starttls", "a password is sent only over TLS; remove this key, or the account")
	case o.TLS != (option.TLS{}):
		return nil, option.Faultf("tls", "has no effect with starttls off")
	}
	return s, nil
}

func (o *Options) addresses() (from *mail.Address, to []*mail.Address, err error) {
	if from, err = mail.ParseAddress(o.From); err != nil {
		return nil, nil, option.Faultf("from", "%q is no address such as site7@example.com", o.From)
	}
	for _, text := range o.To {
		// Outlook puts semicolons between addresses.
		list, err := mail.ParseAddressList(strings.Trim(strings.ReplaceAll(text, ";", ","), ", "))
		if err != nil {
			return nil, nil, option.Faultf("to", "%q is no address such as ops@example.com", text)
		}
		to = append(to, list...)
	}
	if len(to) == 0 {
		return nil, nil, option.Faultf("to", "name at least one recipient")
	}
	return from, to, nil
}
