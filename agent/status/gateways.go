package status

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/centre"
	"github.com/edgespool/edgespool/agent/fleet/roster"
	"github.com/edgespool/edgespool/agent/internal/loop"
	"github.com/edgespool/edgespool/agent/record"
)

const (
	// The database is asked again sooner while it has never answered, as it may be making its tables.
	pollEvery, firstPollEvery = 5 * time.Second, time.Second
	pollTimeout               = 10 * time.Second
	namedGateways             = 5
)

// GatewayStatus counts the gateways of a central agent.
type GatewayStatus struct {
	Online  int `json:"online"`
	Offline int `json:"offline"`
	// Error says why the counts are missing or old.
	Error string `json:"error"`

	summary *fleet.Summary // Nil until the database has answered.
}

// Centre gives the agent as a central one. The roster of a stopped agent is read from the spool.
func (a *Agent) Centre() centre.Centre {
	at := centre.Centre{Config: a.Config, Roster: a.Roster}
	if at.Roster == nil {
		at.Roster = roster.Load(a.Spool)
	}
	return at
}

// watchGateways asks the database if there is one, so that all central agents agree.
func (a *Agent) watchGateways(ctx context.Context) {
	for {
		asking, cancel := context.WithTimeout(ctx, pollTimeout)
		summary, err := centre.Summarize(asking, a.Centre())
		if cancel(); ctx.Err() != nil {
			return
		}
		g, wait := a.gateways(), pollEvery
		if err == nil {
			g = &GatewayStatus{Online: summary.Online, Offline: summary.Total - summary.Online, summary: &summary}
		} else if g.Error = err.Error(); g.summary == nil {
			wait = firstPollEvery
		}
		a.Monitor.gateways.Store(g)
		if !loop.Sleep(ctx, wait) {
			return
		}
	}
}

// gateways is nil unless the agent is a running centre.
func (a *Agent) gateways() *GatewayStatus {
	if a.Monitor == nil || !centre.Is(a.Config) {
		return nil
	}
	if last := a.Monitor.gateways.Load(); last != nil {
		return new(*last)
	}
	return &GatewayStatus{Error: "the database has not answered yet"}
}

// GatewaySummary gives the alerts the gateways of a centre, or nil while its database does not answer.
func (a *Agent) GatewaySummary() *fleet.Summary {
	switch g := a.gateways(); {
	case g == nil:
		return &fleet.Summary{}
	case g.Error == "":
		return g.summary
	}
	return nil
}

func (s *Status) checkGateways(now time.Time) {
	g := s.Gateways
	if g == nil {
		return
	}
	if g.Offline > 0 {
		var names []string
		for _, silent := range g.summary.Silent[:min(len(g.summary.Silent), namedGateways)] {
			names = append(names, silent.String()+" for "+Roughly(now.Sub(silent.LastContact)))
		}
		if len(names) < g.Offline {
			names = append(names, "and more")
		}
		s.add(record.Warning, "A gateway is silent", "nothing comes from %s: %s; if one is gone for good, run: edgespool retire GATEWAY",
			Counted(uint64(g.Offline), "gateway"), strings.Join(names, ", "))
	}
	if g.Error != "" {
		s.add(record.Warning, "The gateways' state is unknown", "cannot tell whether the gateways report: %s", g.Error)
	}
}

// writeGatewayMetrics lists the gateways that have come to this agent's link inputs.
func (a *Agent) writeGatewayMetrics(out io.Writer) {
	if !centre.HasLink(a.Config) {
		return
	}
	gateways := a.Centre().Roster.List()
	writeFamily(out, "edgespool_gateway_online", "gauge", "1 while a link's gateway is heard by this agent.")
	for _, g := range gateways {
		fmt.Fprintf(out, "edgespool_gateway_online{%s} %v\n", label("gateway", g.Name), oneIf(g.Online))
	}
	writeFamily(out, "edgespool_gateway_backlog_records", "gauge", "The records that waited at a link's gateway when it last reported.")
	for _, g := range gateways {
		fmt.Fprintf(out, "edgespool_gateway_backlog_records{%s} %d\n", label("gateway", g.Name), g.Backlog)
	}
}

func (g *GatewayStatus) figure(online bool) float64 {
	switch {
	case g == nil || g.summary == nil:
		return math.NaN()
	case online:
		return float64(g.Online)
	}
	return float64(g.Offline)
}
