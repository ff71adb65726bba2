package servers

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net"
	"strings"
)

// MosquittoOptions are departures from Mosquitto's defaults; the zero value lets anyone in over plain TCP.
type MosquittoOptions struct {
	// Config holds further lines of mosquitto.conf, such as "max_queued_messages 0".
	Config []string
	// Users maps names to passwords. With any, anonymous clients are refused.
	Users map[string]string
	// Persistence keeps sessions and queues over Stop and Start. Kill still loses them.
	Persistence bool
	// TLS adds a TLS listener beside each plain one.
	TLS *Certs
	// RequireClientCert applies to the TLS listeners.
	RequireClientCert bool
	// WebSocket adds a WebSocket listener. The build that has one may be older than 2.0.13 and
	// ignore receive windows, so ask for it only to test the transport.
	WebSocket bool
}

// Mosquitto is an MQTT broker.
type Mosquitto struct {
	daemon
	Addr    string // 127.0.0.1:PORT
	URL     string // tcp://
	TLSAddr string // With TLS.
	TLSURL  string // ssl://, with TLS.
	WSURL   string // ws://, with WebSocket.
	WSSURL  string // wss://, with both.
}

// StartMosquitto starts a broker that lives until the test ends.
func StartMosquitto(t TB, opts MosquittoOptions) *Mosquitto {
	t.Helper()
	build := "mosquitto"
	if opts.WebSocket {
		build = "mosquitto_ws"
	}
	program, dir := fetched(t, build, "mosquitto"), TempDir(t, "mosquitto")

	// Started by root, it would otherwise become a user who cannot read its folder.
	config := []string{"user root", "log_dest stderr", fmt.Sprint("allow_anonymous ", len(opts.Users) == 0)}
	if len(opts.Users) > 0 {
		config = append(config, "password_file "+writeLines(t, dir, "passwords", passwordLines(t, opts.Users)))
	}
	if opts.Persistence {
		config = append(config, "persistence true", "persistence_location "+dir+"/")
	}
	listen := func(protocol string, certs *Certs) string {
		port := FreePort(t)
		config = append(config, fmt.Sprintf("listener %d 127.0.0.1", port), "socket_domain ipv4", "protocol "+protocol)
		if certs != nil {
			config = append(config, "cafile "+certs.CAFile, "certfile "+certs.ServerCertFile, "keyfile "+certs.ServerKeyFile,
				fmt.Sprint("require_certificate ", opts.RequireClientCert))
		}
		return loopback(port)
	}

	m := &Mosquitto{Addr: listen("mqtt", nil)}
	m.URL = "tcp://" + m.Addr
	// Here, a line that concerns a listener applies to the plain one.
	config = append(config, opts.Config...)
	if opts.TLS != nil {
		m.TLSAddr = listen("mqtt", opts.TLS)
		m.TLSURL = "ssl://" + m.TLSAddr
	}
	if opts.WebSocket {
		m.WSURL = "ws://" + listen("websockets", nil)
		if opts.TLS != nil {
			m.WSSURL = "wss://" + listen("websockets", opts.TLS)
		}
	}
	m.process = newProcess(t, "mosquitto", dir, program, "-c", writeLines(t, dir, "mosquitto.conf", config))
	m.ready = func() error { return accepting(m.Addr, m.TLSAddr, m.WSURL, m.WSSURL) }
	m.Start(t)
	return m
}

// accepting connects to each of the addresses or URLs that is set.
func accepting(addrs ...string) error {
	for _, addr := range addrs {
		if addr == "" {
			continue
		}
		conn, err := net.Dial("tcp", addr[strings.LastIndex(addr, "/")+1:])
		if err != nil {
			return err
		}
		_ = conn.Close()
	}
	return nil
}

// passwordLines spells users as mosquitto_passwd does, which not every package ships.
func passwordLines(t TB, users map[string]string) []string {
	t.Helper()
	const rounds = 101
	var lines []string
	for name, password := range users {
		salt := []byte(rand.Text()[:12])
		hash, err := pbkdf2.Key(sha512.New, password, salt, rounds, sha512.Size)
		must(t, err)
		encode := base64.StdEncoding.EncodeToString
		lines = append(lines, fmt.Sprintf("%s:$7$%d$%s$%s", name, rounds, encode(salt), encode(hash)))
	}
	return lines
}
