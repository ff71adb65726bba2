package agent

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/command"
	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/presence"
	"github.com/edgespool/edgespool/agent/queue"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
)

// missedReports is how many reports a gateway may miss before it counts as offline.
const missedReports = 3

// attend keeps the centre behind a sink informed of this gateway and its devices, and takes its commands, until ctx ends.
func (a *agent) attend(ctx context.Context, cfg *config.Config, sink string, uplink fleet.Uplink, log *slog.Logger) {
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(func() { a.reportDevices(ctx, sink, uplink.ReportEvery(), log) })
	attendant := fleet.Attendant{State: func() *record.Batch {
		if ctx.Err() != nil && a.running.Err() == nil {
			return nil // A reload is no absence.
		}
		return a.gatewayState(sink, uplink.ReportEvery())
	}}
	if o := &cfg.Commands; len(o.Devices) > 0 && o.Sink == sink {
		port := a.intake.Port(o.Input)
		// A command that has begun outlives a reload.
		runner := command.NewRunner(a.running, o, command.Env{
			Gateway: uplink.Gateway(), Spool: a.spool, Queue: queue.Own(sink), Send: port.Outbox().Send, Listen: port.Listen, Log: log,
		})
		defer runner.Close()
		attendant.Command = runner.Take
	}
	uplink.Attend(ctx, attendant)
}

func (a *agent) gatewayState(sink string, every time.Duration) *record.Batch {
	var age time.Duration
	if oldest := drain.Oldest(a.spool, sink); !oldest.IsZero() {
		age = max(time.Since(oldest), 0)
	}
	var batch record.Batch
	fleet.Fields{
		{Name: "online", Value: a.running.Err() == nil},
		{Name: "timeout_seconds", Value: missedReports * every.Seconds()},
		{Name: "backlog", Value: int64(drain.BooksOf(new(a.spool.Stats()))[sink].Waiting)},
		{Name: "backlog_seconds", Value: int64(age.Seconds())},
		{Name: "version", Value: a.Version},
	}.AppendTo(&batch, new(record.Shapes), record.NewSeries(fleet.GatewayState, nil), time.Now())
	return &batch
}

// reportDevices spools the state of every device once, and from then on each change.
func (a *agent) reportDevices(ctx context.Context, sink string, every time.Duration, log *slog.Logger) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	var told map[string]bool
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		var (
			batch  record.Batch
			shapes record.Shapes
			now    = time.Now()
			online = make(map[string]bool, len(told))
		)
		tell := func(device string, online bool, reason string) {
			series := record.NewSeries(fleet.DeviceState, []record.Tag{{Key: fleet.DeviceTag, Value: device}})
			fleet.Fields{{Name: "online", Value: online}, {Name: "reason", Value: reason}}.AppendTo(&batch, &shapes, series, now)
		}
		for _, d := range a.intake.Presence().List(presence.Query{}).Devices {
			online[d.Name] = d.Online
			if was, known := told[d.Name]; !known || was != d.Online {
				tell(d.Name, d.Online, d.Reason)
			}
		}
		for device, was := range told {
			if _, listed := online[device]; was && !listed {
				tell(device, false, "forgotten")
			}
		}
		if batch.Len() > 0 {
			blocks := queue.AppendBlocks(nil, new(record.Encoder), queue.Own(sink), &batch, now.UnixNano(), now.UnixNano())
			if err := a.spool.Commit(spool.Change{Blocks: blocks}); err != nil {
				log.Debug("the devices' state waits for the next report", "error", err)
				continue
			}
		}
		told = online
	}
}
