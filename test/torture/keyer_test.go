//go:build linux

package torture

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// mostKeys is more than the agent remembers.
const mostKeys = 70_000

// A keyer sends empty objects with ever new keys. The ledger's few would take hours to fill the agent's
// memory of them, which would look like a leak.
type keyer struct {
	addr string
	sent atomic.Int64
}

// run turns that memory over several times in a soak.
func (k *keyer) run(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		k.send(ctx, 100)
	}
}

func (k *keyer) send(ctx context.Context, requests int) {
	const senders = 25
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: senders}}
	defer client.CloseIdleConnections()
	var all sync.WaitGroup
	for range senders {
		all.Go(func() {
			for range requests / senders {
				request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+k.addr+"/torture/keyer", strings.NewReader("{}"))
				request.Header.Set("Idempotency-Key", strconv.FormatInt(k.sent.Add(1), 10))
				// A round of the soak ends only once this input has taken a message.
				if reply, err := client.Do(request); err == nil {
					_ = reply.Body.Close()
				}
			}
		})
	}
	all.Wait()
}
