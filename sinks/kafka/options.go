package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
)

// Options are the keys of a kafka sink.
type Options struct {
	URL         []string        `yaml:"url" required:"true" help:"One broker or several, as kafka://HOST:9092, or kafkas:// for TLS."`
	Topic       string          `yaml:"topic" help:"The topic. A message is one record, and its key is the record's series."`
	Format      string          `yaml:"format" enum:"json,influx" help:"JSON as the file sink writes it, or line protocol."`
	Username    string          `yaml:"username" help:"The account for SASL."`
	Password    option.Secret   `yaml:"password" help:"That account's password."`
	Mechanism   string          `yaml:"mechanism" enum:"plain,scram-sha-256,scram-sha-512" help:"The SASL mechanism that the brokers expect."`
	TLS         option.TLS      `yaml:"tls" help:"Certificates for kafkas://."`
	Compression string          `yaml:"compression" enum:"zstd,gzip,lz4,snappy,none" help:"How batches are compressed. Every consumer must know it."`
	MaxMessage  option.Size     `yaml:"max_message" help:"The topic's max.message.bytes, or less. A larger record is a dead letter."`
	Timeout     option.Duration `yaml:"timeout" help:"How long one batch may take."`
}

// NewOptions returns the defaults.
func NewOptions() sink.Options {
	return &Options{Topic: "edgespool", Format: "json", Mechanism: "plain", Compression: "zstd", MaxMessage: 1e6, Timeout: option.Duration(30 * time.Second)}
}

// Roles implements sink.Options.
func (*Options) Roles() sink.Roles { return sink.Roles{} }

// Validate implements sink.Options.
func (o *Options) Validate() error {
	_, _, err := o.brokers()
	faults := option.Faults{err, option.CheckTimeout(o.Timeout)}
	faults.Refuse(!regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`).MatchString(o.Topic), "topic", "has up to 249 ASCII letters, digits, dots, _ and -")
	faults.Refuse((o.Username == "") != (o.Password == ""), "password", "username and password go together; give both")
	faults.Refuse(o.MaxMessage < 2*envelope || o.MaxMessage > 16<<20, "max_message", "must be from 1KiB to 16MiB")
	return errors.Join(faults...)
}

// brokers returns a nil secure without TLS.
func (o *Options) brokers() (addresses []string, secure *tls.Config, err error) {
	schemes := map[string]bool{}
	// Kafka's own tools take a list with commas.
	for text := range strings.FieldsFuncSeq(strings.Join(o.URL, ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		u, err := option.ParseHostURL(text, "kafka://HOST:9092, or kafkas:// for TLS", "kafka", "kafkas")
		if err != nil {
			return nil, nil, err
		}
		addresses, schemes[u.Scheme] = append(addresses, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "9092"))), true
	}
	switch {
	case len(schemes) != 1:
		err = option.Faultf("url", "name at least one broker, and all with the same scheme")
	case schemes["kafkas"]:
		secure, err = o.TLS.Client()
	case o.TLS != (option.TLS{}):
		err = option.UnusedTLS("kafkas://")
	}
	return addresses, secure, err
}

// Open implements sink.Options.
func (o *Options) Open(env sink.Env) (sink.Sink, error) {
	addresses, secure, err := o.brokers()
	if err != nil {
		return nil, err
	}
	timeout := time.Duration(o.Timeout)
	codec := map[string]kgo.CompressionCodec{
		"zstd": kgo.ZstdCompression(), "gzip": kgo.GzipCompression(), "lz4": kgo.Lz4Compression(), "snappy": kgo.SnappyCompression(), "none": kgo.NoCompression(),
	}[o.Compression]
	p := &producer{
		brokers: strings.Join(addresses, ","), topic: o.Topic, timeout: timeout, asLines: o.Format == "influx", largest: int(o.MaxMessage) - envelope,
	}
	// The library is idempotent by default. Its few retries bridge a change of leader; longer waits are the drain's.
	// Its limit on a request is the longest that it takes, since each call has one of ours.
	p.settings = []kgo.Opt{
		kgo.SeedBrokers(addresses...), kgo.ClientID("edgespool"), kgo.Dialer(p.dialer(env, secure, addresses)), kgo.DisableClientMetrics(),
		kgo.DefaultProduceTopic(o.Topic), kgo.AllowAutoTopicCreation(), kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordRetries(3), kgo.AllowIdempotentProduceCancellation(), kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.ProducerBatchCompression(codec, kgo.NoCompression()), kgo.ProducerBatchMaxBytes(int32(o.MaxMessage)),
		kgo.RequestTimeoutOverhead(15 * time.Minute), kgo.ConnIdleTimeout(5 * time.Minute),
	}
	if o.Username != "" {
		p.settings = append(p.settings, kgo.SASL(o.login()))
	}
	return p, nil
}

func (o *Options) login() sasl.Mechanism {
	password := strings.TrimRight(string(o.Password), "\r\n")
	switch o.Mechanism {
	case "scram-sha-256":
		return scram.Auth{User: o.Username, Pass: password}.AsSha256Mechanism()
	case "scram-sha-512":
		return scram.Auth{User: o.Username, Pass: password}.AsSha512Mechanism()
	}
	return plain.Auth{User: o.Username, Pass: password}.AsMechanism()
}

func (p *producer) dialer(env sink.Env, secure *tls.Config, seeds []string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, p.timeout/2) // A call must outlast its dial to learn the cause.
		defer cancel()
		conn, err := env.Dial(ctx, network, address)
		if cause := option.Unreachable(address, err); cause != nil && !slices.Contains(seeds, address) && !errors.Is(err, context.Canceled) {
			p.unreached.Store(&cause)
		}
		if err != nil || secure == nil {
			return conn, err
		}
		host, _, _ := net.SplitHostPort(address)
		secured, err := option.Handshake(ctx, conn, secure, host)
		if err != nil {
			_ = conn.Close()
		}
		return secured, err
	}
}
