//go:build !slim

package edgebox

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/edgespool/edgespool/agent/option"
)

// The client would write each failure to standard error, past the agent's log and its limits.
var silenceClient = sync.OnceFunc(logging.Disable)

func newSource(r *Redis) (source, error) {
	// No error quotes the URL, which may hold a password by mistake.
	address := option.WithScheme(r.URL, "redis")
	parsed, err := url.Parse(address)
	switch {
	case err != nil || parsed.Scheme != "redis" && parsed.Scheme != "rediss" || parsed.Hostname() == "" || parsed.RawQuery != "":
		return source{}, option.Faultf("redis.url", "write it as redis://HOST:PORT/DATABASE, or rediss:// for TLS")
	case parsed.User != nil:
		return source{}, option.Faultf("redis.url", "give the login as username and password, not in the URL")
	case parsed.Scheme == "redis" && r.TLS != option.TLS{}:
		return source{}, option.Faultf("redis.tls", "has no effect unless the URL starts with rediss://")
	}
	settings, err := redis.ParseURL(address)
	if err != nil {
		return source{}, option.Faultf("redis.url", "what follows the port must be a database's number")
	}
	if parsed.Scheme == "rediss" {
		settings.TLSConfig, err = r.TLS.Client()
		if fault, ok := errors.AsType[*option.Fault](err); ok {
			return source{}, &option.Fault{Key: "redis." + fault.Key, Err: fault.Err}
		}
	}
	settings.Username, settings.Password = r.Username, string(r.Password)
	settings.Protocol, settings.DisableIdentity, settings.ContextTimeoutEnabled = 2, true, true
	settings.MaxRetries, settings.DialerRetries, settings.PoolSize, settings.ReadTimeout = -1, 1, 1, askLimit
	return source{name: fmt.Sprintf("%s/%d", settings.Addr, settings.DB), connect: func() connection {
		silenceClient()
		own := *settings
		return redisConnection{redis.NewClient(&own)}
	}}, nil
}

type redisConnection struct{ *redis.Client }

func (c redisConnection) read(ctx context.Context, site string) (lists, error) {
	typesKey, alarmsKey := "site:dataType:"+site, "site:alarmPoints:"+site
	typeCount, err := c.HLen(ctx, typesKey).Result()
	if err != nil {
		return lists{}, fmt.Errorf("read %.100q: %w", typesKey, err)
	}
	alarmCount, err := c.SCard(ctx, alarmsKey).Result()
	if err != nil {
		return lists{}, fmt.Errorf("read %.100q: %w", alarmsKey, err)
	}
	if max(typeCount, alarmCount) > maxPoints {
		return lists{}, fmt.Errorf("the site %.100q has more than %d points", site, maxPoints)
	}
	types, typesErr := c.HGetAll(ctx, typesKey).Result()
	alarms, alarmsErr := c.SMembers(ctx, alarmsKey).Result()
	found := lists{Types: map[string]string{}}
	for code, name := range types {
		found.Types[unquoted(code)] = unquoted(name)
	}
	for _, code := range alarms {
		found.Alarms = append(found.Alarms, unquoted(code))
	}
	return found, errors.Join(typesErr, alarmsErr)
}

// unquoted undoes the JSON serializer that Java programs often put before Redis.
func unquoted(text string) string { return strings.Trim(text, "\" \t\r\n") }
