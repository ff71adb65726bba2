package admin

import (
	"context"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/drain/thin"
	"github.com/edgespool/edgespool/agent/fleet"
)

// A ThinRequest asks what a sink would get of the readings that the spool holds.
type ThinRequest struct {
	// Sink gives the settings that the request leaves out. It may be empty.
	Sink   string    `json:"sink,omitempty"`
	From   time.Time `json:"from,omitzero"`
	Fields []string  `json:"fields,omitempty"`
	// Deadband or Every replaces the sink's way of thinning. An empty Deadband uses only the point lists.
	Deadband  map[string]thin.Band `json:"deadband"`
	Heartbeat time.Duration        `json:"heartbeat,omitempty"`
	Every     time.Duration        `json:"every,omitempty"`
	Of        []string             `json:"of,omitempty"`
}

func tryThinning(ctx context.Context, a *api, q ThinRequest) (drain.Trial, error) {
	options := drain.DefaultOptions()
	if s := a.Config.Sink(q.Sink); s != nil {
		options = s.Drain
	} else if q.Sink != "" {
		return drain.Trial{}, fleet.Misusef("the configuration has no sink %q", q.Sink)
	}
	o := &options.Thin
	var aggregate thin.Aggregate // A copy, since the sink goes on using its own.
	if o.Aggregate != nil {
		aggregate = *o.Aggregate
		o.Aggregate = &aggregate
	}
	if q.Deadband != nil || q.Every != 0 {
		o.Deadband, o.Aggregate = q.Deadband, nil
	}
	if q.Every != 0 {
		aggregate.Every, o.Aggregate = option.Duration(q.Every), &aggregate
	}
	if q.Of != nil {
		if o.Aggregate == nil {
			return drain.Trial{}, fleet.Misusef("--of needs --every, or a sink with an aggregate")
		}
		aggregate.Of = q.Of
	}
	if q.Heartbeat != 0 {
		o.Heartbeat = option.Duration(q.Heartbeat)
	}
	if len(q.Fields) > 0 {
		options.Only.Fields = q.Fields
	}
	if err := o.Validate(); err != nil {
		return drain.Trial{}, fleet.Misuse(err.Error())
	}
	return drain.Try(ctx, a.historyStore(), a.Config.WithLists(options), q.From)
}
