// Package listeners_test drives the built agent's listeners with other people's clients.
package listeners_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/InfluxCommunity/influxdb3-go/v2/influxdb3"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/servers"
)

const password = "sixteen-bytes-or-more"

// A site is an agent that runs one of the ready configurations, into a database of its own.
type site struct {
	*testing.T
	agent          *agentproc.Agent
	db             *servers.InfluxDB
	addr, database string
}

// newSite adds keys to the configuration's input.
func newSite(t *testing.T, db *servers.InfluxDB, file string, keys ...string) *site {
	config, err := os.ReadFile(filepath.Join("..", "..", "configs", file))
	if err != nil {
		t.Fatal(err)
	}
	s := &site{T: t, db: db, addr: servers.FreeAddr(t)}
	s.database = "db" + strings.TrimPrefix(s.addr, "127.0.0.1:")
	db.Query(t, "", "CREATE DATABASE "+s.database)
	s.agent = agentproc.New(t, agentproc.Options{
		Config: strings.Replace(string(config), "    listen:", strings.Join(append([]string{""}, keys...), "\n    ")+"\n    listen:", 1),
		Env:    []string{"LISTEN=" + s.addr, "METER_PASSWORD=" + password, "WRITER_PASSWORD=" + password, "INFLUX_URL=" + db.URL, "INFLUX_DATABASE=" + s.database},
	})
	s.agent.Start(t)
	return s
}

// run requires a client to succeed, and its output to contain want.
func (s *site) run(want, stdin string, argv ...string) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), agentproc.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Dir = strings.NewReader(stdin), s.agent.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.agent.Dir} // No proxy and no settings of the user's.
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
		s.Fatalf("%q printed %q (%v), want %q%s", argv, out, err, want, s.agent.LogTail())
	}
}

func (s *site) file(text string) string {
	path := filepath.Join(s.TempDir(), "payload")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
	return path
}

// crash kills the agent and starts it again, so that only what was on disk can arrive.
func (s *site) crash() {
	s.agent.Kill()
	s.agent.Start(s)
}

// holds requires exactly these values of power from meter-7, once so many messages have been dealt with.
func (s *site) holds(messages int, want string) {
	s.Helper()
	s.agent.WaitDrained(s, messages)
	var got []any
	for _, row := range s.db.Query(s, s.database, `SELECT power FROM meter WHERE device = 'meter-7'`) {
		got = append(got, row.Values["power"])
	}
	if fmt.Sprint(got) != want || strings.Contains(s.agent.Log(), password) {
		s.Fatalf("the database holds %v, want %s; and the log must hold no password%s", got, want, s.agent.LogTail())
	}
}

func TestClientsReachTheDatabase(t *testing.T) {
	db, certs := servers.StartInfluxDB(t, servers.InfluxDBOptions{}), servers.NewCerts(t)
	mutual := fmt.Sprintf("tls: {cert: %q, key: %q, ca: %q}", certs.ServerCertFile, certs.ServerKeyFile, certs.CAFile)
	secure := fmt.Sprintf("tls: {cert: %q, key: %q}", certs.ServerCertFile, certs.ServerKeyFile)
	each := func(name string, test func(t *testing.T, s string, keys ...string)) {
		t.Run(name, func(t *testing.T) { test(t, "") })
		t.Run(name+" with TLS", func(t *testing.T) { test(t, "s", secure) })
	}

	each("curl", func(t *testing.T, tls string, keys ...string) {
		s := newSite(t, db, "http-influxdb.yaml", keys...)
		curl := func(want, path string, args ...string) {
			t.Helper()
			s.run(want, "", append([]string{servers.Client(t, "curl", "curl"), "-si", "--cacert", certs.CAFile, "http" + tls + "://" + s.addr + path}, args...)...)
		}
		retried := []string{"-u", "meter-7:" + password, "-H", "Idempotency-Key: a", "-d", "@" + s.file("\ufeff{\r\n\"power\": 1.5\r\n}\r\n")}
		curl("200 OK", "/devices/meter-7", retried...)
		curl(`{"message":"pong"}`, "/ping")
		curl(`{"message":"成功获取数据"}`, "/handler", "-u", "admin:"+password, "-H", "device_id: meter-7", "-d", `{"data":"{\"power\":2.5}"}`)
		curl("dead letter", "/", "-u", "meter-7:"+password, "-d", "{")
		curl("401", "/", "-u", "meter-7:wrong", "-d", `{"power":9}`)
		s.crash()
		curl("200 OK", "/devices/meter-7", retried...)
		s.agent.WaitStatus(t, "the retry is a repeat", func(s agentproc.Status) bool { return s.Messages.Repeats == 1 })
		s.holds(3, "[1.5 2.5]")
	})

	each("socat", func(t *testing.T, tls string, keys ...string) {
		s := newSite(t, db, "tcp-influxdb.yaml", keys...)
		address := map[string]string{"": "TCP:" + s.addr, "s": "OPENSSL:" + s.addr + ",cafile=" + certs.CAFile}[tls]
		s.run("成功识别设备编码.\n数据已处理.\nerror: kept as a dead letter", "uid:meter-7:admin:"+password+"\r\n{\"power\":1.5}\r\n{\r\n{\"power\":2.5}\r\n",
			servers.Client(t, "socat", "socat"), "-t", "100", "-", address)
		s.crash()
		s.holds(3, "[1.5 2.5]")
	})

	each("Node.js", func(t *testing.T, tls string, keys ...string) {
		s := newSite(t, db, "websocket-influxdb.yaml", keys...)
		const script = `
			const [tls, addr, password] = process.argv.slice(2);
			const headers = {authorization: "Basic " + btoa("admin:" + password), device_id: "meter-7"};
			const {uid} = await (await fetch("http" + tls + "://" + addr + "/auth", {headers})).json();
			const socket = new WebSocket("ws" + tls + "://" + addr + "/ws?id=" + uid), answers = [];
			socket.onopen = () => { socket.send('{"power":1.5}'); socket.send(Buffer.from('{"power":2.5}')); };
			socket.onmessage = (m) => { if (answers.push(m.data) == 2) socket.close(1000); };
			socket.onclose = (e) => { console.log(answers.join(), e.code); process.exit(); };`
		s.run("接收websocket原始数据成功,接收websocket原始数据成功 1000", script, "env", "NODE_EXTRA_CA_CERTS="+certs.CAFile,
			servers.Client(t, "node", "node"), "--experimental-websocket", "--input-type=module", "-", tls, s.addr, password)
		s.crash()
		s.holds(2, "[1.5 2.5]")
	})

	login := "?u=meter-7&p=" + password
	for name, tc := range map[string]struct {
		key, scheme, query string
		flags              []string
	}{
		"coap-client":                   {"", "coap", login, nil},
		"coap-client with a key":        {"psk: true", "coaps", "", []string{"-u", "meter-7", "-k", password}},
		"coap-client with certificates": {mutual, "coaps", login, []string{"-C", certs.CAFile, "-c", certs.ClientCertFile, "-j", certs.ClientKeyFile}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, db, "coap-influxdb.yaml", tc.key)
			post := func(want, path string, args ...string) {
				t.Helper()
				args = append(append([]string{servers.Client(t, "coap_client", "coap-client"), "-v", "6", "-m", "post"}, tc.flags...), args...)
				s.run(want, "", append(args, tc.scheme+"://"+s.addr+path+tc.query)...)
			}
			post("c:2.04", "/devices/meter-7", "-e", `{"power":1.5}`)
			post("c:2.04", "/", "-b", "256", "-f", s.file(`{"power":`+strings.Repeat(" ", 5000)+`2.5}`))
			post("c:2.04", "/", "-N", "-e", `{"power":3.5}`)
			post("4.03", "/devices/other", "-e", `{"power":9}`)
			s.crash()
			s.holds(3, "[1.5 2.5 3.5]")
		})
	}

	t.Run("InfluxDB's clients", func(t *testing.T) {
		s := newSite(t, db, "influxdb-buffer.yaml")
		host, port, _ := strings.Cut(s.addr, ":")
		s.run("", "", servers.Client(t, "influx_shell", "influx"), "-host", host, "-port", port, "-username", "writer", "-password", password,
			"-import", "-precision", "s", "-path", s.file("# DML\n# CONTEXT-DATABASE: site\nmeter,device=meter-7 power=1.5 1700000001\n"))
		s.run("", "", servers.Client(t, "influx_shell", "influx"), "-host", host, "-port", port, "-username", "writer", "-password", password,
			"-execute", "CREATE DATABASE site")
		client, err := influxdb3.New(influxdb3.ClientConfig{Host: "http://" + s.addr, Token: "writer:" + password, Database: "site"})
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		for i, v2 := range []bool{true, false} {
			point := influxdb3.NewPoint("meter", map[string]string{"device": "meter-7"}, map[string]any{"power": 2.5 + float64(i)}, time.Unix(1700000002+int64(i), 0))
			options := []influxdb3.WriteOption{influxdb3.WithUseV2Api(v2), influxdb3.WithPrecision(influxdb3.Millisecond), influxdb3.WithGzipThreshold(1)}
			if err := client.WritePoints(t.Context(), []*influxdb3.Point{point}, options...); err != nil {
				t.Fatal(err)
			}
		}
		s.crash()
		s.holds(3, "[1.5 2.5 3.5]")
		for i, row := range db.Query(t, s.database, "SELECT power FROM meter") {
			if want := (1700000001 + int64(i)) * 1e9; row.Time != want {
				t.Errorf("row %d has the time %d, want %d", i, row.Time, want)
			}
		}
	})
}
