package edgebox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/jsonscan"
	"github.com/edgespool/edgespool/agent/decode/format/unwrap"
)

// Options are the format's keys. Point types from the configuration are the route's.
type Options struct {
	unwrap.Limit `yaml:",inline"`

	AlarmPoints map[string][]string `yaml:"alarm_points" help:"Codes of the points whose every value is an alarm, by site; * is every site."`
	Redis       *Redis              `yaml:"redis" help:"Server that has each site's point types and alarm points."`
}

// Redis says where the sites' point lists are.
type Redis struct {
	URL      option.Secret    `yaml:"url" required:"true" help:"redis://HOST:PORT/DATABASE, or rediss:// for TLS."`
	Username string           `yaml:"username" help:"User, if not the default one."`
	Password option.Secret    `yaml:"password" help:"Password of that user."`
	TLS      option.TLS       `yaml:"tls" help:"Certificates for rediss://."`
	Refresh  *option.Duration `yaml:"refresh" help:"Age at which a site's lists are read again. Default: 30s."`
}

func (r *Redis) refresh() time.Duration {
	if r.Refresh == nil {
		return 30 * time.Second
	}
	return time.Duration(*r.Refresh)
}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{Limit: unwrap.DefaultLimit()} }

// Validate implements format.Options.
func (o *Options) Validate() error {
	faults := option.Faults{o.Limit.Validate()}
	if o.Redis != nil {
		_, err := newSource(o.Redis)
		faults = append(faults, err)
		faults.Refuse(o.Redis.refresh() < 100*time.Millisecond, "redis.refresh", "must be at least 100ms")
	}
	return errors.Join(faults...)
}

// checkRedis reads the lists of a site that does not exist.
func (o *Options) checkRedis(ctx context.Context) (string, error) {
	source, err := newSource(o.Redis)
	if err != nil {
		return "", err
	}
	server := source.connect()
	defer server.Close()
	if _, err := server.read(ctx, "edgespool-doctor"); err != nil {
		return "", cmp.Or(option.Unreachable("Redis at "+source.name, err), fmt.Errorf("cannot read from Redis at %s: %w", source.name, err))
	}
	return "Redis at " + source.name + " lets the account read", nil
}

// Capabilities implements format.Options.
func (o *Options) Capabilities() format.Capabilities {
	if o.Redis == nil {
		return format.Capabilities{}
	}
	return format.Capabilities{Stateful: true, CheckServer: o.checkRedis}
}

// Open implements format.Options.
func (o *Options) Open(env format.Env) (format.Decoder, error) {
	d := &decoder{
		unwrapper:   unwrap.New(o.Limit, unwrap.Base64, unwrap.Zlib),
		scanner:     jsonscan.Scanner{QuotedNumbers: true},
		alarmPoints: alarmPoints{},
	}
	for site, codes := range o.AlarmPoints {
		d.alarmPoints[site] = union(union(nil, o.AlarmPoints[everySite]...), codes...)
	}
	if o.Redis != nil {
		source, err := newSource(o.Redis)
		if err != nil {
			return nil, err
		}
		d.sites = openSites(source, o.Redis.refresh(), d.alarmPoints, env)
		d.undeclared, d.admit = format.Share(env, loadUndeclared), d.admitPoint
	}
	return d, nil
}

const everySite = "*"

// alarmPoints are the configured ones by site, each with those of every site.
type alarmPoints map[string]map[string]bool

func (a alarmPoints) of(site string) map[string]bool {
	if own, ok := a[site]; ok {
		return own
	}
	return a[everySite]
}

func union(set map[string]bool, codes ...string) map[string]bool {
	all := make(map[string]bool, len(set)+len(codes))
	maps.Copy(all, set)
	for _, code := range codes {
		all[code] = true
	}
	return all
}
