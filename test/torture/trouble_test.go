//go:build linux

package torture

import (
	"time"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/link"
	"github.com/edgespool/edgespool/test/servers"
)

// A trouble is a fault that lasts until it is ended.
type trouble struct {
	name  string
	begin func(*run) (end func())
	// most limits how often it strikes in a run, unless it is 0.
	most int
	// first says that it must begin while all else is well.
	first bool
	// noCrashes says that no agent can start while it lasts.
	noCrashes bool
}

type server interface {
	Start(servers.TB)
	Stop(servers.TB)
}

func stops(name string, s server) trouble {
	return trouble{name: name, begin: func(r *run) func() {
		s.Stop(r.t)
		return func() { s.Start(r.t) }
	}}
}

func linkTroubles(whose string, l *link.Link) []trouble {
	if l == nil {
		return nil
	}
	restore := func(r *run) func() { return func() { l.Restore(r.t) } }
	stall := func(r *run) func() {
		// A stall ends with the late arrival of what was held back, or with its loss.
		if r.random.IntN(2) == 0 {
			return l.Resume
		}
		return restore(r)
	}
	return []trouble{
		{name: whose + " link cuts", begin: func(r *run) func() { l.Cut(); return restore(r) }},
		{name: whose + " link stalls", begin: func(r *run) func() { l.StallRequests(); return stall(r) }},
		{name: whose + " link stalls", begin: func(r *run) func() { l.StallReplies(); return stall(r) }},
		{name: whose + " link slowdowns", begin: func(r *run) func() { l.Slow(r.t, 40*time.Millisecond, 50); return restore(r) }},
	}
}

var diskTroubles = []trouble{
	{name: "full disks", begin: func(r *run) func() {
		r.volume.fill(r.t)
		// Long enough to use up the room that the spool's files still have.
		r.pause(2 * time.Second)
		return func() { r.volume.free(r.t) }
	}},
	{name: "spells of failing writes", first: true, noCrashes: true, begin: func(r *run) func() {
		r.volume.refuseWrites(r.t, true)
		r.awaitUnhealthy()
		return func() { r.volume.refuseWrites(r.t, false) }
	}},
	{name: "read-only volumes", first: true, noCrashes: true, begin: func(r *run) func() {
		r.volume.turnReadOnly(r.t)
		r.awaitUnhealthy()
		return func() {
			r.agent.Kill()
			r.volume.remount(r.t)
			r.followNames()
			r.launch()
		}
	}},
}

// awaitDelivery returns once these sinks have confirmed more records.
func (r *run) awaitDelivery(sinks ...string) {
	before := r.agent.Status(r.t)
	r.agent.WaitStatus(r.t, "the sinks have confirmed more", func(s agentproc.Status) bool {
		for _, name := range sinks {
			if s.Sinks[name].Delivered < before.Sinks[name].Delivered+100 {
				return false
			}
		}
		return true
	})
}

func (r *run) awaitUnhealthy() {
	r.agent.WaitStatus(r.t, "it reports that it cannot store", func(s agentproc.Status) bool { return s.Spool.Error != "" })
}
