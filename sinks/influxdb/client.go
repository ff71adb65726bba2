package influxdb

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/InfluxCommunity/influxdb3-go/v2/influxdb3"

	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/web"
)

// A client makes the requests of every version.
type client struct {
	*web.Client
	base, writeURL *url.URL
	database       string
	v3             *influxdb3.Client
}

func newClient(o *Options, env sink.Env) (*client, error) {
	base, err := o.baseURL()
	if err != nil {
		return nil, err
	}
	c := &client{base: base, database: o.database()}
	if c.Client, err = web.NewClient(base.Host, o.TLS, time.Duration(o.Timeout), env); err != nil {
		return nil, err
	}
	c.authorize(o)

	switch o.Version {
	case 1:
		query := url.Values{"db": {c.database}, "precision": {"n"}}
		if o.RetentionPolicy != "" {
			query.Set("rp", o.RetentionPolicy)
		}
		c.writeURL = c.url("write", query)
	case 2:
		c.writeURL = c.url("api/v2/write", url.Values{"org": {o.Org}, "bucket": {c.database}, "precision": {"ns"}})
	default:
		c.writeURL = c.url("api/v3/write_lp", nil)
		c.v3, err = influxdb3.New(influxdb3.ClientConfig{
			Host: base.String(), Database: c.database, Organization: o.Org, HTTPClient: c.HTTP,
			Token: "set by RoundTrip", // The library demands one even for a server without accounts.
			// Its own gzip stays off, as that makes a compressor for each request.
			WriteOptions: &influxdb3.WriteOptions{Precision: influxdb3.Nanosecond},
		})
	}
	return c, err
}

func (c *client) authorize(o *Options) {
	set := func(scheme string, secrets ...string) {
		c.Header.Set("Authorization", scheme+" "+secrets[0])
		c.Secrets = secrets
	}
	switch token := o.token(); {
	case token != "" && o.Version == 3:
		set("Bearer", token)
	case token != "":
		set("Token", token)
	case o.Username != "":
		basic := base64.StdEncoding.EncodeToString([]byte(o.Username + ":" + string(o.Password)))
		set("Basic", basic, cmp.Or(string(o.Password), basic))
	}
}

func (c *client) url(path string, query url.Values) *url.URL {
	u := c.base.JoinPath(path)
	u.RawQuery = query.Encode()
	return u
}

func (c *client) write(ctx context.Context, body body, timeout time.Duration) (*web.Reply, error) {
	header := http.Header{}
	if body.gzipped {
		header.Set("Content-Encoding", "gzip")
	}
	if c.v3 != nil {
		return c.Exchange(ctx, timeout, header, func(ctx context.Context) error {
			return c.v3.Write(ctx, body.bytes, influxdb3.WithAcceptPartial(!body.allOrNothing))
		})
	}
	header.Set("Content-Type", "text/plain; charset=utf-8")
	return c.Do(ctx, timeout, http.MethodPost, c.writeURL, header, body.bytes)
}

func (c *client) createDatabase(ctx context.Context) error {
	name := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(c.database)
	form := url.Values{"q": {`CREATE DATABASE "` + name + `"`}}.Encode()
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	answer, err := c.Do(ctx, c.Timeout, http.MethodPost, c.url("query", nil), header, []byte(form))
	if err != nil {
		return err
	}
	if reply := parseReply(answer); reply.Status != http.StatusOK || strings.Contains(reply.message, `"error"`) {
		return fmt.Errorf("%s; create it as an administrator", c.quote(reply))
	}
	return nil
}

func (c *client) close() error {
	if c.v3 != nil {
		return c.v3.Close()
	}
	c.CloseIdleConnections()
	return nil
}
