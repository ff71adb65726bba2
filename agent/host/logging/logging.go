// Package logging writes logs that stay small and trustworthy whatever devices send.
//
// Callers keep a message constant and put what varies in attributes: repeats are recognised by the
// message and by the attributes that name its subject. Every record is one line, with control
// characters escaped.
package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/edgespool/edgespool/agent/internal/wire"
)

// maxValue is the most bytes of one value that a line shows.
const maxValue = 1024

var (
	// partKeys name a part of the configuration. In a logger's attributes, each gets limits of its own.
	partKeys = []string{"input", "sink", "route"}
	// subjectKeys tell what else a line is about. Devices choose their values.
	subjectKeys = []string{"topic", "device", "client", "file"}
)

// Handler is a slog.Handler that holds back repeats and cuts long values.
type Handler struct {
	out     slog.Handler
	limiter *limiter
	// scope lists the subjects that WithAttrs has added.
	scope []slog.Attr
}

// NewHandler writes lines of level and above to w, as JSON or else as key=value text.
func NewHandler(w io.Writer, level slog.Leveler, json bool) *Handler {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: shorten}
	var out slog.Handler = slog.NewTextHandler(w, options)
	if json {
		out = slog.NewJSONHandler(w, options)
	}
	return &Handler{out: out, limiter: newLimiter(out)}
}

// Enabled implements slog.Handler.
func (h *Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.out.Enabled(ctx, level)
}

// Handle implements slog.Handler. Whoever asks for debug lines gets them all.
func (h *Handler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelInfo && !h.limiter.admit(r, h.scope) {
		return nil
	}
	return h.out.Handle(ctx, r)
}

// WithAttrs implements slog.Handler.
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	scope := slices.Clip(h.scope)
	for _, a := range attrs {
		if isSubject(a) {
			scope = append(scope, a)
		}
	}
	return &Handler{out: h.out.WithAttrs(attrs), limiter: h.limiter, scope: scope}
}

// WithGroup implements slog.Handler.
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{out: h.out.WithGroup(name), limiter: h.limiter, scope: h.scope}
}

// Flush says now how many lines were held back. Call it before the program ends.
func (h *Handler) Flush() { h.limiter.flush() }

func isPart(a slog.Attr) bool    { return slices.Contains(partKeys, a.Key) }
func isSubject(a slog.Attr) bool { return isPart(a) || slices.Contains(subjectKeys, a.Key) }

// shorten cuts long values. It also turns durations, errors and Stringers into text, so that JSON shows 1.5s and not a
// count of nanoseconds.
func shorten(_ []string, a slog.Attr) slog.Attr {
	switch a.Value.Kind() {
	case slog.KindString, slog.KindDuration:
		return slog.String(a.Key, cut(a.Value.String()))
	case slog.KindAny:
		switch v := a.Value.Any().(type) {
		case slog.Level:
		case []byte:
			return slog.String(a.Key, cut(string(v)))
		case error, fmt.Stringer:
			return slog.String(a.Key, cut(a.Value.String()))
		default:
			if text := a.Value.String(); len(text) > maxValue {
				return slog.String(a.Key, cut(text))
			}
		}
	}
	return a
}

func cut(text string) string {
	if len(text) <= maxValue {
		return text
	}
	return fmt.Sprintf("%s... (%d bytes in all)", wire.Whole(text[:maxValue]), len(text))
}
