//go:build !slim

package intake_test

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/edgespool/edgespool/agent/format/edgebox"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/route"
	"github.com/edgespool/edgespool/test/servers"
)

func TestAPointKeepsItsTypeWheneverRedisIsAway(t *testing.T) {
	server := servers.StartRedis(t, servers.RedisOptions{})
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	r := newRig(t, 0)
	r.must(client.HSet(t.Context(), "site:dataType:HZ", "v", "INT32").Err())
	r.must(client.Close())
	server.Stop(t)

	options := edgebox.NewOptions().(*edgebox.Options)
	options.Redis = &edgebox.Redis{URL: server.URL}
	r.routes = []route.Options{{Topic: "edgeData/+", Decoder: options}}
	restartAndSend := func(v int) {
		var packed bytes.Buffer
		w := zlib.NewWriter(&packed)
		fmt.Fprintf(w, `[{"object":"d","metrics":{"v":"%d"}}]`, v)
		r.must(w.Close())
		r.restart()
		r.send(r.open("", false), input.Message{Topic: "edgeData/HZ.EB1", Payload: base64.StdEncoding.AppendEncode(nil, packed.Bytes())})
	}
	restartAndSend(1)
	restartAndSend(2)
	server.Start(t)
	r.awaitDecoded(2)
	server.Kill()
	restartAndSend(3)

	var got []any
	for _, row := range r.rows() {
		got = append(got, row.Fields["v"])
	}
	if !slices.Equal(got, []any{int64(1), int64(2), int64(3)}) || r.lettersWaiting() != 0 {
		t.Errorf("stored %#v, and %d letters wait", got, r.lettersWaiting())
	}
}
