package operator_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/edgespool/edgespool/cmd/edgespool/doctor"
	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/servers"
	"github.com/edgespool/edgespool/test/standin"
)

// diagnose returns what doctor says, by subject.
func (s *site) diagnose(code int, flags string) map[string]string {
	s.t.Helper()
	said := map[string]string{}
	for _, f := range decode[[]doctor.Finding](s.t, s.expect(code, "doctor --json "+flags)) {
		said[f.Subject] += fmt.Sprintf("%s: %s -> %s\n", f.Level, f.Text, f.Remedy)
		if (f.Remedy == "") != (f.Level == doctor.OK) {
			s.t.Errorf("%+v", f)
		}
	}
	return said
}

func TestDoctorNamesEachFaultWithItsRemedy(t *testing.T) {
	t.Parallel()
	certs := servers.NewCerts(t)
	broker := servers.StartMosquitto(t, servers.MosquittoOptions{Users: map[string]string{"ann": "right-secret"}, TLS: certs})
	db := servers.StartInfluxDB(t, servers.InfluxDBOptions{Databases: []string{"site"}, Username: "ann", Password: "right-secret", TLS: certs})
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	s := newSite(t)
	write(t, filepath.Join(s.Dir, "file"), "")
	writeCertificate(t, filepath.Join(s.Dir, "old.pem"), -time.Hour)
	writeCertificate(t, filepath.Join(s.Dir, "soon.pem"), 72*time.Hour)
	writeCertificate(t, filepath.Join(s.Dir, "day.pem"), 24*time.Hour)

	// Neither has a package, so these answer as real ones did.
	v2 := standin.StartInfluxDB2(t, db.InfluxDBClient, standin.Options{Token: "right-secret", Org: "plant"})
	v3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right-secret" || r.URL.Path != "/ping" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"version":"3.10.1"}`)
	}))
	defer v3.Close()
	tokened := func(version int, url, token, database string) string {
		return fmt.Sprintf("{type: influxdb, version: %d, url: %q, org: plant, token: %s, database: %s}", version, url, token, database)
	}
	trust := fmt.Sprintf("tls: {ca: %q}", certs.CAFile)
	mqtt := func(url, more string) string {
		return fmt.Sprintf("{type: mqtt, url: %q, username: ann, %s}", url, more)
	}
	influx := func(version int, more string) string {
		return fmt.Sprintf("{type: influxdb, version: %d, url: %q, username: ann, %s}", version, db.URL, more)
	}
	cases := map[string][]string{
		"input good":       {mqtt(broker.TLSURL, "password: right-secret, "+trust), "ok: " + broker.TLSAddr + " takes the login and the subscriptions", "ok: the server's certificate is valid"},
		"input password":   {mqtt(broker.URL, "password: wrong-secret"), "fault", "-> check username and password"},
		"input untrusted":  {mqtt(broker.TLSURL, "password: right-secret"), "fault", "-> name the authority"},
		"input closed":     {mqtt("tcp://"+servers.FreeAddr(t), "password: x"), "fault: cannot reach 127.0.0.1:", "-> start the server"},
		"input taken":      {fmt.Sprintf("{type: http, listen: %q}", silent.Addr()), "fault", "-> stop the program that has the port"},
		"input expired":    {fmt.Sprintf("{type: broker, listen: %q, tls: {cert: old.pem, key: old.pem}}", s.broker), "free to listen", "old.pem expired on", "-> renew it"},
		"input expiring":   {fmt.Sprintf("{type: tcp, listen: %q, tls: {cert: soon.pem, key: soon.pem}}", s.admin), "warning", "soon.pem expires in 2d23h"},
		"input plc":        {fmt.Sprintf(`{type: opcua, url: "opc.tcp://%s", browse: ["**"], ca: soon.pem}`, servers.FreeAddr(t)), "fault", "soon.pem expires in 2d23h"},
		"input brief":      {fmt.Sprintf("{type: tcp, listen: %q, tls: {cert: day.pem, key: day.pem}}", servers.FreeAddr(t)), "warning", "day.pem expires in 23h"},
		"sink good":        {influx(1, "password: right-secret, database: site, "+trust), `lets the account write to "site"`, "ok: the server's certificate is valid"},
		"sink new":         {influx(1, "password: right-secret, database: fresh, "+trust), "ok: ", `no database "fresh" yet`},
		"sink password":    {influx(1, "password: wrong-secret, database: site, "+trust), "fault", "401", "-> check token, or username and password"},
		"sink version":     {influx(3, "password: right-secret, database: site, "+trust), "fault", "-> set version to 1"},
		"sink name":        {influx(1, fmt.Sprintf("database: site, tls: {ca: %q, server_name: other.example}", certs.CAFile)), "fault", "tls.server_name"},
		"sink careless":    {influx(1, "password: right-secret, database: site, tls: {insecure_skip_verify: true}"), "warning: anyone on the way"},
		"sink two":         {tokened(2, v2.URL, "right-secret", "site"), "ok: "},
		"sink two-token":   {tokened(2, v2.URL, "wrong-secret", "site"), "fault", "-> check token"},
		"sink three":       {tokened(3, v3.URL, "right-secret", "site"), "ok: "},
		"sink three-token": {tokened(3, v3.URL, "wrong-secret", "site"), "fault", "-> check token"},
		"sink forward":     {mqtt(broker.URL, "password: wrong-secret"), "fault", "username and password"},
		"sink folder":      {"{type: file, dir: file/out}", "fault", "-> a file has the folder's name"},
		"sink files":       {"{type: file, dir: out}", "ok: files can be made"},
		"sink history":     {fmt.Sprintf(`{type: iotdb, url: "iotdb://%s"}`, servers.FreeAddr(t)), "fault: cannot reach 127.0.0.1:", "-> start the server"},
	}
	sections := map[string]string{}
	for subject, c := range cases {
		kind, name, _ := strings.Cut(subject, " ")
		sections[kind] += fmt.Sprintf("  %s: %s\n", name, c[0])
	}
	redis, routes := servers.StartRedis(t, servers.RedisOptions{Password: "right-secret"}), jsonRoute
	for _, word := range []string{"right", "wrong"} {
		routes += fmt.Sprintf(`, {topic: %s/+, format: edgebox, redis: {url: %q, password: %[1]s-secret}}`, word, redis.URL)
	}
	s.Configure(t, fmt.Sprintf("inputs:\n%sroutes: [%s]\nsinks:\n%s", sections["input"], routes, sections["sink"]))

	said := s.diagnose(1, "--timeout 2m")
	for subject, c := range cases {
		contains(t, subject, said[subject], c[1:]...)
	}
	contains(t, "Redis", said["route right/+"]+said["route wrong/+"], "lets the account read", "-> check username and password")
	contains(t, "the agent", said["agent"], "ok: it has not run yet")
	contains(t, "the disk", said["disk"], "can be written")
	contains(t, "the clock", said["clock"], "ok: it says")
	if all := fmt.Sprint(said); strings.Contains(all, "-secret") {
		t.Errorf("a password is in %s", all)
	}
	for _, pattern := range []string{"data", "out", ".edgespool*"} {
		if left, _ := filepath.Glob(filepath.Join(s.Dir, pattern)); len(left) > 0 {
			t.Errorf("it left %s", left)
		}
	}
	if stored := fmt.Sprint(db.Query(t, "site", "SHOW MEASUREMENTS"), db.Query(t, "", "SHOW DATABASES")); !strings.HasPrefix(stored, "[] ") || strings.Contains(stored, "fresh") {
		t.Errorf("it wrote to the database: %s", stored)
	}

	s.Configure(t, fmt.Sprintf("inputs: {mute: %s}\nroutes: [%s]\nsinks: {%s}\n", mqtt("tcp://"+silent.Addr().String(), "password: x"), jsonRoute, influxSink("mute", silent.Addr().String())))
	said = s.diagnose(1, "--timeout 300ms")
	contains(t, "a silent broker", said["input mute"], "fault", "firewall")
	contains(t, "a silent database", said["sink mute"], "fault", "firewall")
}

// writeCertificate writes a certificate that ends after this time, with its key.
func writeCertificate(t *testing.T, path string, left time.Duration) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(left)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	write(t, path, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestDoctorComparesTheClockWithAServers(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", time.Now().Add(3*time.Hour+30*time.Second).UTC().Format(http.TimeFormat))
	}))
	defer server.Close()
	s := newSite(t).configure(jsonRoute, fmt.Sprintf("hook: {type: webhook, url: %q}", server.URL+"/hook"))
	contains(t, "doctor", s.Try(t, "doctor").Stdout, "that of sink hook", "by 3h00m", "server's clock")
}

func TestDoctorLeavesARunningAgentAlone(t *testing.T) {
	t.Parallel()
	broker, s := servers.StartMosquitto(t, servers.MosquittoOptions{}), newSite(t)
	s.broker = broker.Addr
	s.Configure(t, fmt.Sprintf(`
inputs: {far: {type: mqtt, url: %q, client_id: gateway}}
routes: [%s]
sinks: {%s, onward: {type: mqtt, url: %[1]q, client_id: forwarder, only: {kind: data}}}`, broker.URL, jsonRoute, fileSink))
	s.Start(t)
	s.WaitInputsUp(t)
	s.send(`s/a {"v":1}`)
	s.WaitDrained(t, 1)
	// As if the agent were in the middle of a line.
	files, _ := filepath.Glob(filepath.Join(s.Dir, "out", "*"))
	unfinished := s.written() + `{"measure`
	write(t, files[0], unfinished)

	code := 0
	if strings.Contains(s.Try(t, "doctor").Stdout, "is in memory") {
		code = 1 // This machine's temporary folder.
	}
	said := s.diagnose(code, "")
	contains(t, "doctor", said["agent"]+said["input far"]+said["sink onward"], "has been running", "takes the login and the subscriptions", "only a message shows")
	if s.written() != unfinished {
		t.Errorf("the file sink now has %q", s.written())
	}
	s.send(`s/a {"v":2}`)
	status := s.WaitStatus(t, "the next message is through", func(status agentproc.Status) bool { return status.Sinks["onward"].Delivered == 2 })
	if lost := status.Inputs["far"].Events["connections_lost"]; lost > 0 || strings.Count(broker.Log(), " as forwarder ") != 1 {
		t.Errorf("a session was taken over:\n%s", broker.Log())
	}
}
