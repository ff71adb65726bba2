package kafka

import (
	"fmt"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/sinktest"
	"github.com/edgespool/edgespool/test/link"
	"github.com/edgespool/edgespool/test/servers"
)

func options(url, topic string) *Options {
	o := NewOptions().(*Options)
	o.URL, o.Topic = []string{url}, topic
	return o
}

func row(device string, n int, value any) recordtest.Row {
	return recordtest.Row{Measurement: "m", Tags: map[string]string{"device": device}, Fields: map[string]any{"v": value}, Time: int64(n)}
}

func TestKafka(t *testing.T) {
	// One listener gives out an address at which nothing answers.
	var closed *link.Link
	broker := servers.StartKafka(t, func(addr string) string {
		closed = link.New(t, addr)
		return closed.Addr
	})
	closed.Cut()
	secure := func(topic, mechanism string, password option.Secret) *Options {
		o := options("kafkas://"+broker.SecureAddr, topic)
		o.TLS.CA, o.Username, o.Password, o.Mechanism = option.Path(broker.Certs.CAFile), "site7", password, mechanism
		return o
	}
	t.Run("conformance", sinktest.Suite{Networked: true, New: func(_ *testing.T, mark string) sinktest.Destination {
		return sinktest.Destination{
			Options: options(broker.Addr, mark), Denied: secure(mark, "plain", sinktest.WrongSecret),
			Read: func(t *testing.T) (rows []recordtest.Row) {
				for _, message := range broker.Messages(t, mark) {
					rows = append(rows, sinktest.ParseJSON(t, message.Value)...)
				}
				return rows
			},
		}
	}}.Run)

	t.Run("a series keeps its partition and its order, under each login", func(t *testing.T) {
		n := 0
		for mechanism, compression := range map[string]string{"plain": "gzip", "scram-sha-256": "lz4", "scram-sha-512": "snappy"} {
			o := secure("lines", mechanism, servers.KafkaPassword+"\n")
			o.Format, o.Compression = "influx", compression
			var rows []recordtest.Row
			for range 50 {
				rows, n = append(rows, row(fmt.Sprint("d", n%10), n, 1.5)), n+1
			}
			if got := sinktest.Connect(t, o).Write(t.Context(), recordtest.Batch(rows...)); got.Verdict != sink.Written {
				t.Fatalf("%s: got %+v", mechanism, got)
			}
		}
		partitions, counts := map[string]int32{}, map[string]int{}
		for _, m := range broker.Messages(t, "lines") {
			key := string(m.Key)
			device := int(key[len(key)-3] - '0')
			if want := fmt.Sprintf("m,device=d%d v=1.5 %d", device, 10*counts[key]+device); string(m.Value) != want || counts[key] > 0 && partitions[key] != m.Partition || m.ProducerID < 0 {
				t.Fatalf("got %+v, want %q", m, want)
			}
			partitions[key], counts[key] = m.Partition, counts[key]+1
		}
		if len(counts) != 10 || counts[`m{device="d3"}`] != 15 {
			t.Errorf("the keys are %v", counts)
		}
	})

	t.Run("the check makes no topic", func(t *testing.T) {
		if got := sinktest.Connect(t, options(broker.Addr, "present")).Write(t.Context(), recordtest.Batch(row("a", 1, 1.5))); got.Err != nil {
			t.Fatal(got.Err)
		}
		for _, topic := range []string{"absent", "absent", "present"} {
			proved, err := sinktest.Connect(t, options(broker.Addr, topic)).Traits().Check(t.Context())
			if err != nil || strings.Contains(proved, "no topic") != (topic == "absent") {
				t.Errorf("%s: got %q, %v", topic, proved, err)
			}
		}
	})

	t.Run("an advertised address that cannot be reached is named", func(t *testing.T) {
		s := sinktest.Connect(t, options(broker.RelayedAddr, "lines"))
		_, checked := s.Traits().Check(t.Context())
		got := s.Write(t.Context(), recordtest.Batch(row("a", 1, 1.5), row("a", 2, 1.5)))
		for _, err := range []error{checked, got.Err} {
			if text := fmt.Sprint(err); got.Verdict != sink.Retry || !strings.Contains(text, closed.Addr) || !strings.Contains(text, "advertised.listeners") {
				t.Errorf("got verdict %d and %v", got.Verdict, err)
			}
		}
	})

	t.Run("only a record that is too large is refused", func(t *testing.T) {
		o := options(broker.Addr, "large")
		o.Compression = "none"
		large := row("a", 1, strings.Repeat("x", 2<<20))
		got := sinktest.Connect(t, o).Write(t.Context(), recordtest.Batch(large, row("a", 2, 1.5)))
		if got.Verdict != sink.Written || len(got.Refusals) != 1 || got.Refusals[0].Record != 0 || len(broker.Messages(t, "large")) != 1 {
			t.Errorf("by max_message: %+v", got)
		}
		o.MaxMessage = 4 << 20
		s := sinktest.Connect(t, o)
		if both, alone := s.Write(t.Context(), recordtest.Batch(large, row("a", 3, 1.5))), s.Write(t.Context(), recordtest.Batch(large)); both.Verdict != sink.TooLarge || alone.Verdict != sink.Refused {
			t.Errorf("by the broker's limit: %+v and %+v", both, alone)
		}
	})
}

func TestFaultsNameTheKeyAndNoSecret(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"url: the port":                 func(o *Options) { o.URL = []string{"broker:90920"} },
		"url: must look like kafka://":  func(o *Options) { o.URL = []string{"http://broker"} },
		"url: must not hold an account": func(o *Options) { o.URL = []string{"me:s3cret@broker"} },
		"url: name at least one":        func(o *Options) { o.URL = []string{"kafkas://a:1, b:2"} },
		"tls: has no effect":            func(o *Options) { o.TLS.InsecureSkipVerify = true },
		"topic: ":                       func(o *Options) { o.Topic = "site/{device}" },
	} {
		o := options("a:9092,b", "readings")
		spoil(o)
		if got := fmt.Sprint(o.Validate()); !strings.HasPrefix(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
