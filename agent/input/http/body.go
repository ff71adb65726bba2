package http

import (
	"context"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/edgespool/edgespool/agent/input/listener"
)

// inflaterSize is roughly the memory of a gzip.Reader.
const inflaterSize = 64 << 10

var (
	inflaters   = sync.Pool{New: func() any { return new(gzip.Reader) }}
	errEncoding = &listener.Refusal{Status: http.StatusUnsupportedMediaType, Event: "protocol_errors", Text: "the only Content-Encoding is gzip"}
)

func (s server) readBody(ctx context.Context, r *http.Request, body *listener.Body) *listener.Refusal {
	if r.ContentLength > int64(s.Options.MaxMessage) {
		return s.TooLarge()
	}
	switch strings.ToLower(r.Header.Get("Content-Encoding")) {
	case "", "identity":
		return body.Fill(ctx, r.Body)
	case "gzip", "x-gzip":
	default:
		return errEncoding
	}
	if refusal := body.Reserve(ctx, inflaterSize); refusal != nil {
		return refusal
	}
	inflater := inflaters.Get().(*gzip.Reader)
	defer inflaters.Put(inflater)
	// A stream of empty blocks would never reach the limit on what comes out.
	if err := inflater.Reset(http.MaxBytesReader(nil, r.Body, int64(s.Options.MaxMessage))); err != nil {
		return listener.AsRefusal(err)
	}
	return body.Fill(ctx, inflater)
}
