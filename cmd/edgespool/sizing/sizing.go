// Package sizing finds out what a gateway can carry, with the agent's own intake, spool and drain.
package sizing

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/intake"
	"github.com/edgespool/edgespool/agent/intake/clock"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/cmd/edgespool/simulate"
	"github.com/edgespool/edgespool/spool"
)

const (
	name = "trial"
	// window is what the mqtt input asks of a broker.
	window = 4000
	// mostBytes spares the flash, and the room of an agent that is running beside the trial.
	mostBytes = 64 << 20
	// repackBegins is a little more than the rest that the spool waits for before it repacks.
	repackBegins = 9 * time.Second
	glance       = 20 * time.Millisecond
)

// A Trial is an outage in small: it stores a backlog flat out, lets the spool repack it, and delivers it.
type Trial struct {
	// Dir is an empty folder, and MaxSize the cap of the real spool.
	Dir     string
	MaxSize int64
	Routes  []route.Options
	Sink    sink.Sink
	// Messages are sent round and round. They must fill more than a block, or they would compress too well.
	Messages []simulate.Message
	// Flood is the longest time for storing, and for delivering.
	Flood time.Duration
	// Progress is told of each step.
	Progress func(step string)
}

// A Report is what a trial has found.
type Report struct {
	// Sync and SlowestSync are the median and the longest time of a commit of one message.
	Sync, SlowestSync time.Duration
	// Stored and Delivered are points a second.
	Stored, Delivered float64
	// BytesPerPoint is what a backlog takes in files, and Room what the spool may fill with one.
	BytesPerPoint float64
	Room          int64
}

type run struct {
	Trial
	Report
	spool  *spool.Spool
	intake *intake.Intake
	turn   int
	points int64
}

// Run takes two or three times Flood, and ten seconds more.
func (t Trial) Run(ctx context.Context) (report Report, err error) {
	log, r := slog.New(slog.DiscardHandler), &run{Trial: t}
	r.spool, err = spool.Open(spool.Options{
		Dir: t.Dir, MaxSize: t.MaxSize, Readers: drain.Readers(name, t.Sink, drain.Options{}, false), Policies: queue.Policies, Repack: queue.Repacker, Log: log,
	})
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, r.spool.Close()) }()
	r.Room = r.spool.Stats().Usable
	clk := clock.Open(r.spool, queue.Data, clock.Host, log)
	if r.intake, err = intake.New(r.spool, clk, t.Routes, log); err != nil {
		return report, err
	}
	var parts sync.WaitGroup
	defer parts.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	parts.Go(func() { stop(r.intake.Run(ctx)) })
	parts.Go(func() {
		// The intake would try a failing disk for ever.
		for sleep(ctx, time.Second) == nil {
			if err := r.intake.Stalled(); err != nil {
				stop(err)
			}
		}
	})

	for _, step := range []struct {
		what string
		run  func(context.Context) error
	}{
		{"Timing syncs", r.timeSyncs},
		{"Storing a backlog", r.store},
		{"Letting it be repacked", r.settle},
		{"Delivering it", func(ctx context.Context) error {
			parts.Go(func() { drain.New(name, t.Sink, drain.Options{}, r.spool, clk, log).Run(ctx) })
			return r.awaitDelivery(ctx)
		}},
	} {
		t.Progress(step.what)
		if err := step.run(ctx); err != nil {
			return report, cmp.Or(context.Cause(ctx), r.intake.Stalled(), err)
		}
	}
	return r.Report, nil
}

func (r *run) timeSyncs(ctx context.Context) error {
	var times []time.Duration
	for began := time.Now(); len(times) == 0 || len(times) < 50 && time.Since(began) < r.Flood/2; {
		sent := time.Now()
		if err := r.send(ctx, 1, func(count int) bool { return count < 1 }); err != nil {
			return err
		}
		times = append(times, time.Since(sent))
	}
	times = times[min(1, len(times)-1):] // The first makes the file.
	slices.Sort(times)
	r.Sync, r.SlowestSync = times[len(times)/2], times[len(times)-1]
	return nil
}

func (r *run) store(ctx context.Context) error {
	began, before := time.Now(), r.points
	err := r.send(ctx, window, func(count int) bool {
		// To look at the clock and the spool costs more than a small message does.
		return count == 0 || count%100 != 0 || time.Since(began) < r.Flood && r.spool.Stats().Bytes < min(mostBytes, r.Room/4)
	})
	r.Stored = float64(r.points-before) / time.Since(began).Seconds()
	return err
}

// send plays a broker with the given window, and returns once all is acknowledged.
func (r *run) send(ctx context.Context, window int, more func(count int) bool) (err error) {
	stream := r.intake.Port(name).Open(input.StreamOptions{Session: name, Window: window})
	defer stream.Close()
	var ids []uint16
	for sent, acked := 0, 0; ; {
		if sent-acked < window && more(sent) {
			m := r.Messages[r.turn]
			r.turn, r.points, sent = (r.turn+1)%len(r.Messages), r.points+int64(m.Points), sent+1
			fault, err := stream.Submit(&input.Message{Topic: m.Topic, Payload: m.Payload, WantsAck: true, ID: uint16(sent)})
			if err = cmp.Or(err, fault); err != nil {
				return err
			}
			continue
		}
		if acked == sent {
			return nil
		}
		if ids, err = stream.Synced(ctx, ids[:0]); err != nil {
			return err
		}
		acked += len(ids)
	}
}

// settle waits until repacking has had time to begin, and the spool's size stands still.
func (r *run) settle(ctx context.Context) error {
	began := time.Now()
	for size := int64(-1); size != r.spool.Stats().Bytes || time.Since(began) < repackBegins; {
		size = r.spool.Stats().Bytes
		if err := sleep(ctx, repackBegins/3); err != nil {
			return err
		}
	}
	r.BytesPerPoint = float64(r.spool.Stats().Bytes) / float64(r.points)
	return nil
}

func (r *run) awaitDelivery(ctx context.Context) error {
	for began := time.Now(); ; {
		if err := sleep(ctx, glance); err != nil {
			return err
		}
		books, took := r.spool.Stats().Readers[name], time.Since(began)
		if books.Waiting > 0 && took < r.Flood {
			continue
		}
		if books.Delivered == 0 {
			return errors.New("the stand-in database took nothing")
		}
		r.Delivered = float64(r.points) * float64(books.Delivered) / float64(books.Taken) / took.Seconds()
		return nil
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
