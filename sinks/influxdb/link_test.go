package influxdb

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edgespool/edgespool/agent/sink"
)

// thinLink opens a sink whose server gets 100 bytes a second, in simulated time. A connection breaks on a
// body above cutAt bytes.
func thinLink(t *testing.T, cutAt int64) sink.Sink {
	o := options(1, "http://127.0.0.1")
	o.Compression = "none"
	return openWith(t, o, sink.Env{Dial: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			for reader := bufio.NewReader(far); ; {
				req, err := http.ReadRequest(reader)
				if err != nil || req.ContentLength > cutAt {
					return
				}
				// The sender's buffers take the whole body at once.
				n, _ := io.Copy(io.Discard, req.Body)
				select {
				case <-time.After(time.Duration(n) * time.Second / 100):
					_, _ = io.WriteString(far, "HTTP/1.1 204 No Content\r\n\r\n")
				case <-t.Context().Done():
					return
				}
			}
		}()
		return near, nil
	}})
}

func rowsOf(count, width int) []row {
	return slices.Repeat([]row{{Measurement: "m", Fields: cells(0, width)}}, count)
}

func TestATimeOutLeadsToASmallerBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := thinLink(t, 1<<20)
		expectText(t, write(t, s, sink.TooLarge, rowsOf(40, 10)...).Err, "timed out after 30s")
		write(t, s, sink.Written, rowsOf(20, 10)...)
	})
}

func TestARecordTooSlowForTheLinkGetsMoreTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := thinLink(t, 1<<20)
		for _, limit := range []string{"30s", "1m0s", "2m0s"} {
			expectText(t, write(t, s, sink.Retry, rowsOf(1, 1000)...).Err, fmt.Sprint("after ", limit))
		}
		write(t, s, sink.Written, rowsOf(1, 1000)...)
		write(t, s, sink.Written, rowsOf(1, 1000)...)
	})
}

func TestALinkThatKeepsBreakingLeadsToASmallerBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := thinLink(t, 2500)
		// One cut may strike every request in flight, and says nothing about their size.
		write(t, s, sink.Retry, rowsOf(40, 10)...)
		write(t, s, sink.Retry, rowsOf(40, 10)...)
		if err := s.Connect(t.Context()); err != nil {
			t.Fatal(err)
		}
		write(t, s, sink.TooLarge, rowsOf(40, 10)...)
		write(t, s, sink.Written, rowsOf(20, 10)...)
		write(t, s, sink.Retry, rowsOf(40, 10)...)
	})
}
