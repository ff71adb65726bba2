package email

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/textproto"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/agent/status/warning"
	"github.com/edgespool/edgespool/sinks/sinktest"
	"github.com/edgespool/edgespool/test/servers"
)

func options(url string, to ...string) *Options {
	o := NewOptions().(*Options)
	o.URL, o.From, o.To, o.Notice.Title = url, "Site 7 <site7@example.com>", to, ""
	return o
}

func secured(o *Options, certs *servers.Certs, password option.Secret) *Options {
	o.TLS.CA, o.Username, o.Password = option.Path(certs.CAFile), "site7", password
	return o
}

func alarm(device string) *record.Batch {
	return sinktest.Alarms(sinktest.Alarm(record.Raised, device))
}

func open(t *testing.T, o *Options, warnings *warning.Set) sink.Sink {
	s, err := o.Open(sink.Env{Dial: new(net.Dialer).DialContext, Warnings: warnings})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestConformance(t *testing.T) {
	t.Parallel()
	certs := servers.NewCerts(t)
	server := servers.StartSMTP(t, servers.SMTPOptions{Mode: "starttls", Certs: *certs, Password: "right", Mechanism: "PLAIN"})
	sinktest.Suite{Networked: true, Abridges: true, New: func(_ *testing.T, mark string) sinktest.Destination {
		to := mark + "@example.com"
		return sinktest.Destination{
			Options: secured(options(server.Addr, to), certs, "right\r\n"), Denied: secured(options(server.Addr, to), certs, sinktest.WrongSecret),
			Read: func(t *testing.T) (rows []recordtest.Row) {
				for _, mail := range server.Mails(t) {
					if mail.To[0] == to {
						rows = append(rows, sinktest.ParseJSON(t, []byte(mail.Text))...)
					}
				}
				return rows
			},
		}
	}}.Run(t)
}

func TestADevicesTextStaysTextOverTLSWithLogin(t *testing.T) {
	t.Parallel()
	certs := servers.NewCerts(t)
	server := servers.StartSMTP(t, servers.SMTPOptions{Mode: "tls", Certs: *certs, Password: "right", Mechanism: "LOGIN"})
	o := secured(options("SMTPS://"+server.Addr, "a@example.com; Schicht Süd <b@example.com>;"), certs, "right")
	o.Notice.Title, o.Notice.Template = "电站", "{{state}} {{tags.device}}"
	if got := sinktest.Connect(t, o).Write(t.Context(), alarm("x\r\nBcc: c\r\n.\r\n=?utf-8?q?y?="+strings.Repeat("长", 150))); got.Verdict != sink.Written {
		t.Fatalf("got %+v", got)
	}
	mail := server.Mails(t)[0]
	if !slices.Equal(mail.To, []string{"a@example.com", "b@example.com"}) || mail.Header["Bcc"] != "" ||
		!strings.HasPrefix(mail.Header["Subject"], "电站: raised x  Bcc: c  .  = ?utf-8?q?y?=长") || !strings.HasSuffix(mail.Text, strings.Repeat("长", 150)) {
		t.Errorf("got %+v", mail)
	}
	if err := open(t, secured(o, servers.NewCerts(t), "right"), nil).Connect(t.Context()); !strings.Contains(fmt.Sprint(err), "certificate") {
		t.Errorf("an unknown authority gave %v", err)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	server := servers.StartSMTP(t, servers.SMTPOptions{Mode: "plain"})
	if err := open(t, options(server.Addr, "a@example.com"), nil).Connect(t.Context()); !strings.Contains(fmt.Sprint(err), "does not offer STARTTLS") {
		t.Errorf("a server without TLS gave %v", err)
	}
	var warnings warning.Set
	plain := func(to ...string) sink.Sink {
		o := options(server.Addr, to...)
		o.StartTLS = false
		return open(t, o, &warnings)
	}
	for _, to := range [][]string{{"nobody@example.com"}, {"a@example.com", "later@example.com"}} {
		if got := plain(to...).Write(t.Context(), alarm("a")); got.Verdict != sink.Retry || len(server.Mails(t)) > 0 {
			t.Errorf("%v gave %+v", to, got)
		}
	}
	s := plain("nobody@example.com", "a@example.com")
	bare, full := s.Write(t.Context(), alarm("spam")), s.Write(t.Context(), alarm("b"))
	mails := server.Mails(t)
	if bare.Verdict != sink.Written || bare.Altered != 1 || full.Altered != 0 || len(mails) != 2 || !strings.Contains(mails[1].Text, "device=b") {
		t.Errorf("got %+v, %+v and %+v", bare, full, mails)
	}
	if told := fmt.Sprint(warnings.List()); !strings.Contains(told, "nobody@example.com") {
		t.Errorf("the warnings are %s", told)
	}

	s = plain("later@example.com", "a@example.com")
	s.(*email).deferred["later@example.com"] = time.Now().Add(-deferralPatience)
	if got := s.Write(t.Context(), alarm("c")); got.Verdict != sink.Written || !strings.Contains(fmt.Sprint(warnings.List()), "later@example.com") {
		t.Errorf("a mailbox that stays full gave %+v and %v", got, warnings.List())
	}
}

func TestAnEchoedLoginShowsNoPassword(t *testing.T) {
	t.Parallel()
	certs := servers.NewCerts(t)
	pair, err := tls.LoadX509KeyPair(certs.ServerCertFile, certs.ServerKeyFile)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	const password = `s3"cr\et`
	for mechanism, challenges := range map[string][]string{"PLAIN": nil, "LOGIN": {"334 ", "334 "}} {
		go func() {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer conn.Close()
			text, line := textproto.NewConn(conn), ""
			for _, reply := range append([]string{"220 ready", "250-hello\r\n250 AUTH " + mechanism}, challenges...) {
				_ = text.PrintfLine("%s", reply)
				line, _ = text.ReadLine()
			}
			sent := strings.TrimPrefix(line, "AUTH PLAIN ")
			decoded, _ := base64.StdEncoding.DecodeString(sent)
			_ = text.PrintfLine("535 neither %s nor %s", sent, strings.TrimPrefix(string(decoded), "\x00site7\x00"))
		}()
		err := open(t, secured(options("smtps://"+listener.Addr().String(), "a@example.com"), certs, password), nil).Connect(t.Context())
		if !strings.Contains(fmt.Sprint(err), "neither [secret] nor [secret]") {
			t.Errorf("%s gave %v", mechanism, err)
		}
	}
}

func TestFaultsNameTheKeyAndNoSecret(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"url: the port":                 func(o *Options) { o.URL = "mail.example.com:0" },
		"url: must look like smtp://":   func(o *Options) { o.URL = "https://mail.example.com" },
		"url: must not hold an account": func(o *Options) { o.URL = "smtp://me:s3cret@mail.example.com" },
		"starttls: a password is sent":  func(o *Options) { o.StartTLS, o.Username, o.Password = false, "me", "s3cret" },
		"from: ":                        func(o *Options) { o.From = "a@example.com\r\nBcc: b@example.com" },
		"to: ":                          func(o *Options) { o.To = []string{"ops"} },
	} {
		o := options("mail.example.com", "ops@example.com")
		spoil(o)
		if got := fmt.Sprint(o.Validate()); !strings.HasPrefix(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
