package servers

import (
	"net"
	"strconv"
)

// RedisOptions are departures from an open server over plain TCP.
type RedisOptions struct {
	Password string
	// TLS adds a TLS listener.
	TLS *Certs
}

// Redis is a Redis server that keeps its data over Stop and Start.
type Redis struct {
	daemon
	Addr   string // 127.0.0.1:PORT
	URL    string // redis://
	TLSURL string // rediss://, with TLS.
}

// StartRedis starts a server that lives until the test ends.
func StartRedis(t TB, opts RedisOptions) *Redis {
	t.Helper()
	program, dir, port := fetched(t, "redis", "redis-server"), TempDir(t, "redis"), FreePort(t)
	r := &Redis{Addr: loopback(port), URL: "redis://" + loopback(port)}
	argv := []string{program, "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "3600", "1", "--requirepass", opts.Password}
	if opts.TLS != nil {
		port := FreePort(t)
		r.TLSURL = "rediss://" + loopback(port)
		argv = append(argv, "--tls-port", strconv.Itoa(port), "--tls-auth-clients", "no",
			"--tls-cert-file", opts.TLS.ServerCertFile, "--tls-key-file", opts.TLS.ServerKeyFile)
	}
	r.process = newProcess(t, "redis", dir, argv...)
	r.ready = func() error {
		// Until the event loop runs, a connection is accepted but not answered.
		conn, err := net.Dial("tcp", r.Addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		if _, err = conn.Write([]byte("PING\r\n")); err == nil {
			_, err = conn.Read(make([]byte, 64))
		}
		return err
	}
	r.Start(t)
	return r
}
