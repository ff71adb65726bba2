package email

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/smtp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
)

// A server is reached anew for each message, since mail servers close idle connections.
type server struct {
	address string
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
	timeout time.Duration
	// tls is nil for a plain connection.
	tls                *tls.Config
	implicitTLS        bool
	username, password string
}

// session logs in, and calls use.
func (s *server) session(ctx context.Context, use func(*smtp.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	raw, err := s.dial(ctx, "tcp", s.address)
	if err != nil {
		return option.Unreachable(s.address, err)
	}
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	client, err := s.logIn(ctx, raw)
	if err == nil {
		err = use(client)
	}
	switch {
	case err == nil:
		_ = client.Quit() // The server has answered for the message already.
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s did not answer in time; check the port, and whether it needs smtps://", s.address)
	}
	return fmt.Errorf("%s: %w", s.address, err)
}

func (s *server) logIn(ctx context.Context, conn net.Conn) (*smtp.Client, error) {
	if s.implicitTLS {
		conn = tls.Client(conn, s.tls)
	}
	host, _, _ := net.SplitHostPort(s.address)
	client, err := smtp.NewClient(conn, host)
	if err != nil {
		return nil, err
	}
	if err := client.Hello(addressLiteral(conn.LocalAddr())); err != nil {
		return nil, err
	}
	if s.tls != nil && !s.implicitTLS {
		if offered, _ := client.Extension("STARTTLS"); !offered {
			return nil, errors.New("it does not offer STARTTLS; for a relay at the site, set starttls to false")
		}
		if err := client.StartTLS(s.tls); err != nil {
			return nil, err
		}
	}
	if state, ok := client.TLSConnectionState(); ok {
		option.PeerOf(ctx).SawTLS(state)
	}
	if s.username == "" {
		return client, nil
	}
	auth := smtp.PlainAuth("", s.username, s.password, host)
	if _, offered := client.Extension("AUTH"); !slices.Contains(strings.Fields(strings.ToUpper(offered)), "PLAIN") {
		auth = &loginAuth{s.username, s.password}
	}
	if err := client.Auth(auth); err != nil {
		return nil, fmt.Errorf("the login failed: %s; check username and password", s.redact(err.Error()))
	}
	return client, nil
}

// redact hides the password, which a server may echo: as PLAIN and LOGIN send it, and as net/textproto quotes it.
func (s *server) redact(text string) string {
	encode, quoted := base64.StdEncoding.EncodeToString, strconv.Quote(s.password)
	for _, secret := range []string{encode([]byte("\x00" + s.username + "\x00" + s.password)), encode([]byte(s.password)), quoted[1 : len(quoted)-1]} {
		text = strings.ReplaceAll(text, secret, "[secret]")
	}
	return text
}

// addressLiteral is how a client without a public name greets. Strict servers refuse "localhost".
func addressLiteral(local net.Addr) string {
	host, _, _ := net.SplitHostPort(local.String())
	if host, _, _ = strings.Cut(host, "%"); strings.Contains(host, ":") {
		return "[IPv6:" + host + "]"
	}
	return "[" + host + "]"
}

// loginAuth has the answers that are left of the LOGIN mechanism, which net/smtp lacks and Exchange insists on.
type loginAuth []string

func (*loginAuth) Start(*smtp.ServerInfo) (string, []byte, error) { return "LOGIN", nil, nil }

func (a *loginAuth) Next(_ []byte, more bool) ([]byte, error) {
	if !more {
		return nil, nil
	}
	if len(*a) == 0 {
		return nil, errors.New("the server asks for more than a name and a password")
	}
	answer := (*a)[0]
	*a = (*a)[1:]
	return []byte(answer), nil
}
