package main

import (
	"context"
	"crypto/sha1" //nolint:gosec // Many servers show only this digest of their certificate.
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/input/opcua"
	"github.com/edgespool/edgespool/agent/input/opcua/client"
	"github.com/edgespool/edgespool/agent/process/points"
)

type opcuaCommand struct {
	Trust  opcuaTrustCommand  `cmd:"" help:"Show a server's certificate with its fingerprint, and the security that it offers."`
	Browse opcuaBrowseCommand `cmd:"" help:"Print a server's variables as a point list."`
	Read   opcuaReadCommand   `cmd:"" help:"Read nodes now, with their types, statuses and times."`
}

// opcuaServer is embedded by the commands that ask a server.
type opcuaServer struct {
	Server string `arg:"" help:"The name of an opcua input, or a url such as opc.tcp://10.0.0.9:4840."`
	configFlag
}

func (s *opcuaServer) isURL() bool { return strings.ContainsAny(s.Server, ":/.") }

func (s *opcuaServer) options() (*client.Options, error) {
	if s.isURL() {
		o := client.Defaults()
		o.URL, o.Security = s.Server, client.None
		if err := o.CheckURL(); err != nil {
			return nil, misuse{err}
		}
		return &o, nil
	}
	types := catalog()
	types.Inputs["opcua"] = opcua.NewDraftOptions
	cfg, err := s.loadWith(types)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(cfg.Inputs, func(in config.Input) bool { return strings.EqualFold(in.Name, s.Server) && in.Type == "opcua" })
	if i < 0 {
		return nil, misusef("there is no opcua input named %q; name one, or a url such as opc.tcp://10.0.0.9:4840", s.Server)
	}
	return &cfg.Inputs[i].Options.(*opcua.Options).Server, nil
}

// opcuaLogin is embedded by the commands that log in.
type opcuaLogin struct {
	opcuaServer
	Security string `enum:",none" default:"" placeholder:"none" help:"Needed with a url, which is then asked anonymously and without security. An input has its own keys."`
}

func (l *opcuaLogin) withSession(work func(context.Context, *client.Session) error) error {
	if l.isURL() != (l.Security == client.None) {
		return misusef("name an opcua input, whose keys say whom to trust and how to log in, or else give a url with --security none")
	}
	o, err := l.options()
	if err != nil {
		return err
	}
	if err := o.Validate(); err != nil {
		return misuse{fmt.Errorf("input %s: %w", l.Server, err)}
	}
	ctx, stop := untilInterrupted()
	defer stop()
	session, err := o.Connect(ctx, "command line")
	if err != nil {
		return errors.New(printable(err.Error()))
	}
	defer session.Close()
	return work(ctx, session)
}

type opcuaTrustCommand struct{ opcuaServer }

func (*opcuaTrustCommand) Help() string {
	return "It changes no setting. For an input it also names the file of the agent's own certificate, which the server must trust, and makes that if need be."
}

func (t *opcuaTrustCommand) Run(c *console) error {
	o, err := t.options()
	if err != nil {
		return err
	}
	if o.Security != client.None {
		own, err := o.Identity()
		if err != nil {
			return err
		}
		fmt.Fprintf(c.out, "The server must trust the agent's certificate, %s, which is in %s\n\n", printable(own.Certificate.Subject.CommonName), own.File)
	}
	ctx, stop := untilInterrupted()
	defer stop()
	endpoints, err := o.Endpoints(ctx)
	if err != nil {
		return err
	}
	var certificates []string
	table := newTable(c.out)
	fmt.Fprintln(table, "The server offers:")
	for _, e := range endpoints {
		fmt.Fprintf(table, "  %s\tlogin: %s\n", printable(client.Describe(e)), loginsOf(e))
		if der := string(e.ServerCertificate); e.SecurityMode != ua.MessageSecurityModeNone && !slices.Contains(certificates, der) {
			certificates = append(certificates, der)
		}
	}
	err = table.Flush()
	for _, der := range certificates {
		err = errors.Join(err, printServerCertificate(c.out, []byte(der)))
	}
	return err
}

func loginsOf(e *ua.EndpointDescription) string {
	var kinds []string
	for kind, name := range []string{ua.UserTokenTypeAnonymous: "anonymous", ua.UserTokenTypeUserName: "username", ua.UserTokenTypeCertificate: "user_cert"} {
		if slices.ContainsFunc(e.UserIdentityTokens, func(p *ua.UserTokenPolicy) bool { return p.TokenType == ua.UserTokenType(kind) }) {
			kinds = append(kinds, name)
		}
	}
	return strings.Join(kinds, ", ")
}

func printServerCertificate(out io.Writer, der []byte) error {
	chain, err := client.ParseChain(der)
	if err != nil {
		return err
	}
	leaf := chain[0]
	fmt.Fprintf(out, "\nIts certificate is that of %s, issued by %s, valid until %s.\nSHA-1 thumbprint: %X\n",
		printable(leaf.Subject.CommonName), printable(leaf.Issuer.CommonName), leaf.NotAfter.Format(time.DateOnly), sha1.Sum(leaf.Raw)) //nolint:gosec // See the import.
	fmt.Fprintf(out, "If the server's own settings show the same, give the input this key:\n    fingerprint: %s\n", client.Fingerprint(leaf))
	return nil
}

type opcuaBrowseCommand struct {
	opcuaLogin
	Patterns []string `arg:"" optional:"" help:"Paths below the folder Objects, as in the key browse; by default ** for all."`
}

func (*opcuaBrowseCommand) Help() string {
	return "Save the output as a file for the key points, and delete the rows that you do not need. The columns after name are notes."
}

func (b *opcuaBrowseCommand) Run(c *console) error {
	if len(b.Patterns) == 0 {
		b.Patterns = []string{"**"}
	}
	return b.withSession(func(ctx context.Context, s *client.Session) error {
		variables, err := s.Browse(ctx, b.Patterns)
		if err != nil {
			return err
		}
		nodes := make([]*ua.NodeID, len(variables))
		for i, v := range variables {
			nodes[i] = v.Node
		}
		readings, err := opcua.Inspect(ctx, s, nodes)
		if err != nil {
			return err
		}
		rows := [][]string{{points.ColumnAddress, points.ColumnName, "path", "server type", "history"}}
		names := opcua.RowNames(variables, readings)
		for i, r := range readings {
			if r.Storable && r.Err == nil {
				rows = append(rows, []string{client.AddressOf(nodes[i], s.Namespaces).String(), names[i], strings.Join(variables[i].Path, "/"), r.Type, yesOrNo(r.History)})
			}
		}
		if len(rows) == 1 {
			return fmt.Errorf("no variable that can be read fits %q; a pattern for all below a folder ends in /**", b.Patterns)
		}
		if left := len(readings) + 1 - len(rows); left > 0 {
			fmt.Fprintf(c.log, "Left out as structures, or as closed to this login: %d\n", left)
		}
		return points.Write(c.out, rows)
	})
}

func yesOrNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

type opcuaReadCommand struct {
	opcuaLogin
	Nodes []string `arg:"" help:"Nodes such as ns=2;s=Speed, each in quotes, or paths such as Line1/*."`
}

func (r *opcuaReadCommand) Run(c *console) error {
	return r.withSession(func(ctx context.Context, s *client.Session) error {
		var nodes []*ua.NodeID
		var labels []string
		for _, text := range r.Nodes {
			address, errAddress := client.ParseAddress(text)
			if errAddress == nil {
				node, err := address.Resolve(s.Namespaces)
				if err != nil {
					return err
				}
				nodes, labels = append(nodes, node), append(labels, text)
				continue
			}
			variables, err := s.Browse(ctx, []string{text})
			if err != nil {
				return err
			}
			if len(variables) == 0 {
				return fmt.Errorf("no variable has such a path, and %w", errAddress)
			}
			for _, v := range variables {
				nodes, labels = append(nodes, v.Node), append(labels, strings.Join(v.Path, "/"))
			}
		}
		readings, err := opcua.Inspect(ctx, s, nodes)
		if err != nil {
			return err
		}
		table := newTable(c.out)
		fmt.Fprintln(table, "NODE\tVALUE\tTYPE\tSTATUS\tTIME\tHISTORY")
		for i, reading := range readings {
			at := "none"
			if !reading.Time.IsZero() {
				at = reading.Time.Format(time.RFC3339Nano)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", printable(labels[i]), printable(reading.Value), reading.Type, reading.Status, at, yesOrNo(reading.History))
			if reading.Err != nil && err == nil {
				err = fmt.Errorf("%s: %w", printable(labels[i]), reading.Err)
			}
		}
		return errors.Join(table.Flush(), err)
	})
}
