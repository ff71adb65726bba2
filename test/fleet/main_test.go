package fleet

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/servers"
)

func TestMain(m *testing.M) {
	code := m.Run()
	servers.StopShared()
	os.Exit(code)
}

func newName() string { return "t" + strings.ToLower(rand.Text()[:9]) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

// eventually waits until got gives want.
func eventually(t *testing.T, what, want string, got func() string) {
	t.Helper()
	deadline := time.Now().Add(agentproc.Patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 300*time.Millisecond) {
		last := got()
		if last == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s:\n got %s\nwant %s", what, last, want)
		}
		time.Sleep(pause)
	}
}

// A database is one test's schema.
type database struct {
	*testing.T
	url, schema string
	conn        *pgx.Conn
}

func newDatabase(t *testing.T) *database {
	return &database{T: t, url: servers.SharedPostgres(t).URL, schema: newName()}
}

func (d *database) connection() *pgx.Conn {
	d.Helper()
	if d.conn == nil || d.conn.Ping(d.Context()) != nil {
		conn, err := pgx.Connect(d.Context(), d.url+"&timezone=UTC&search_path="+d.schema)
		must(d.T, err)
		d.conn = conn
		d.Cleanup(func() { _ = conn.PgConn().Conn().Close() })
	}
	return d.conn
}

// sql returns the rows of the last statement as "a b; c d", or the error.
func (d *database) sql(statements string) string {
	results, err := d.connection().PgConn().Exec(d.Context(), statements).ReadAll()
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, cells := range results[len(results)-1].Rows {
		lines = append(lines, strings.Trim(fmt.Sprintf("%s", cells), "[]"))
	}
	return strings.Join(lines, "; ")
}

func (d *database) expect(statements, want string) {
	d.Helper()
	expect(d.T, statements, d.sql(statements), want)
}

func (d *database) await(statements, want string) {
	d.Helper()
	eventually(d.T, statements, want, func() string { return d.sql(statements) })
}

// columns spells some columns of a page as sql does.
func columns(t *testing.T, page fleet.Page, names string) string {
	t.Helper()
	var lines []string
	for _, text := range page.Rows {
		var row map[string]json.RawMessage
		must(t, json.Unmarshal(text, &row))
		var cells []string
		for name := range strings.FieldsSeq(names) {
			cells = append(cells, strings.Trim(string(row[name]), `"`))
		}
		lines = append(lines, strings.Join(cells, " "))
	}
	return strings.Join(lines, "; ")
}

// A plant is one test's fleet: its schema, and its prefix in the broker.
type plant struct {
	*database
	broker *servers.RabbitMQ
}

func newPlant(t *testing.T) *plant { return &plant{newDatabase(t), servers.SharedRabbitMQ(t)} }

func (p *plant) name(queue string) string { return p.schema + "." + queue }

func (p *plant) brokerKeys() string {
	return fmt.Sprintf("type: amqp, url: %q, prefix: %s", p.broker.URL, p.name(""))
}

// A node is an agent with one HTTP address: a gateway's input, or a centre's API.
type node struct {
	*agentproc.Agent
	t   *testing.T
	url string
}

func (p *plant) start(addr, config string) *node {
	p.Helper()
	n := &node{agentproc.Start(p.T, config), p.T, "http://" + addr}
	p.Cleanup(func() {
		if p.Failed() {
			p.Log(n.LogTail())
		}
	})
	return n
}

const adminToken = "a-token-for-the-tests"

func (p *plant) centre(inputKeys, sinkKeys, more string) *node {
	p.Helper()
	addr := servers.FreeAddr(p.T)
	n := p.start(addr, fmt.Sprintf("admin: {listen: %q, token: %s}\ninputs: {fleet: {%s, %s}}\nsinks: {db: {type: postgres, url: %q, schema: %s, %s}}\n%s",
		addr, adminToken, p.brokerKeys(), inputKeys, p.url, p.schema, sinkKeys, more))
	n.WaitInputsUp(p.T)
	return n
}

func (p *plant) gateway(name, sinkKeys, more string) *node {
	p.Helper()
	addr := servers.FreeAddr(p.T)
	return p.start(addr, fmt.Sprintf(`inputs: {web: {type: http, listen: %q}}
routes: [{topic: "m/{device}", format: json, measurement: m, time_field: ts}]
sinks: {centre: {%s, gateway: %s, report_every: 1s, linger: 0s, %s}}
%s`, addr, p.brokerKeys(), name, sinkKeys, more))
}

func (n *node) try(path, token, body string) (status int, answer string) {
	request, _ := http.NewRequestWithContext(n.t.Context(), http.MethodPost, n.url+path, strings.NewReader(body))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (n *node) post(path, token, body string) {
	n.t.Helper()
	if status, answer := n.try(path, token, body); status != http.StatusOK {
		n.t.Fatalf("%s %s: %d %s", path, body, status, answer)
	}
}

// send requires an exit status, and a text in what the command prints.
func (n *node) send(wantCode int, want string, args ...string) {
	n.t.Helper()
	result := n.Try(n.t, append([]string{"send", "--wait", "2m", "--expires-in", "10m"}, args...)...)
	if result.Code != wantCode || !strings.Contains(result.Stdout+result.Stderr, want) {
		n.t.Fatalf("%v gave %+v, want status %d and %q", args, result, wantCode, want)
	}
}

// await waits for the columns of a query to the API.
func (n *node) await(query, names, want string) {
	n.t.Helper()
	eventually(n.t, query, want, func() string {
		var page fleet.Page
		if status, answer := n.try("/api/query", adminToken, query); status != http.StatusOK || json.Unmarshal([]byte(answer), &page) != nil {
			return answer
		}
		return columns(n.t, page, names)
	})
}

func openChannel(t *testing.T, broker *servers.RabbitMQ) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(broker.URL)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	return ch
}
