package influxdb

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/web"
)

// Options are the keys of an influxdb sink.
type Options struct {
	Version         int             `yaml:"version" required:"true" enum:"1,2,3" help:"The server's major version."`
	URL             string          `yaml:"url" required:"true" help:"The server's address, such as http://db.example:8086. It may have a path, for a reverse proxy."`
	Database        string          `yaml:"database" help:"The database, or on version 2 the bucket. Version 3 creates a missing one, and so does version 1 for an administrator."`
	Bucket          string          `yaml:"bucket" help:"Another name for database."`
	Org             string          `yaml:"org" help:"The organisation, which version 2 needs."`
	Token           option.Secret   `yaml:"token" help:"An API token that may write."`
	Username        string          `yaml:"username" help:"An account that may write, in place of a token."`
	Password        option.Secret   `yaml:"password" help:"That account's password."`
	RetentionPolicy string          `yaml:"retention_policy" help:"On version 1, the retention policy, if not the database's default."`
	TLS             option.TLS      `yaml:"tls" help:"Certificates for an https URL."`
	Layout          string          `yaml:"layout" enum:"wide,narrow" help:"A row for each record, or a row for each value with its name in the tag point."`
	Compression     string          `yaml:"compression" enum:"gzip,none" help:"How requests are compressed."`
	Timeout         option.Duration `yaml:"timeout" help:"How long one request may take."`
}

// NewOptions returns the defaults.
func NewOptions() sink.Options {
	return &Options{Layout: "wide", Compression: "gzip", Timeout: option.Duration(30 * time.Second)}
}

// Roles implements sink.Options.
func (*Options) Roles() sink.Roles { return sink.Roles{} }

func (o *Options) database() string { return cmp.Or(o.Database, o.Bucket) }

// token leaves out the line end that often comes with a pasted token.
func (o *Options) token() string { return strings.TrimSpace(string(o.Token)) }

// Validate implements sink.Options.
func (o *Options) Validate() error {
	_, urlFault := o.baseURL()
	_, tlsFault := o.TLS.Client()
	faults := option.Faults{urlFault, tlsFault, option.CheckTimeout(o.Timeout)}
	faults.Refuse(o.database() == "", "database", "is missing; name the database or bucket to write to")
	faults.Refuse(strings.ContainsFunc(o.database(), unicode.IsControl), "database", "holds a control character")
	faults.Refuse(o.Database != "" && o.Bucket != "", "bucket", "is another name for database; give one of the two")
	faults.Refuse(o.Version == 2 && o.Org == "", "org", "is missing; version 2 needs the organisation that owns the bucket")
	faults.Refuse(o.Version != 1 && o.RetentionPolicy != "", "retention_policy", "exists only on version 1")
	faults.Refuse(o.token() != "" && o.Username != "", "token", "replaces username and password; give one or the other")
	faults.Refuse(strings.ContainsFunc(o.token(), unicode.IsControl), "token", "holds a control character")
	faults.Refuse(o.Password != "" && o.Username == "", "password", "needs a username")
	return errors.Join(faults...)
}

func (o *Options) baseURL() (*url.URL, error) {
	base, err := web.ParseURL(o.URL, "http://db.example:8086 or https://db.example", o.TLS)
	if err != nil {
		return nil, err
	}
	if base.RawQuery != "" || base.Fragment != "" {
		return nil, option.Faultf("url", "must end before the ? or #; give only the server's address")
	}
	base.Path, base.RawPath = strings.TrimRight(base.Path, "/")+"/", ""
	return base, nil
}
