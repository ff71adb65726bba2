package agent

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/queue"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/spool"
)

// OpenSpool opens the spool as the agent would, for a command that changes it while the agent is stopped.
func OpenSpool(cfg *config.Config, log *slog.Logger) (*spool.Spool, error) {
	sinks, _, err := openSinks(cfg, log)
	if err != nil {
		return nil, err
	}
	defer func() {
		for _, s := range sinks {
			_ = s.Close() // It was never connected.
		}
	}()
	return spool.Open(spoolOptions(cfg, sinks, log))
}

func openSinks(cfg *config.Config, log *slog.Logger) (map[string]sink.Sink, map[string]*drain.Link, error) {
	sinks, links := map[string]sink.Sink{}, map[string]*drain.Link{}
	for _, s := range cfg.Sinks {
		links[s.Name] = drain.NewLink(s.Drain)
		opened, err := s.Options.Open(sink.Env{Name: s.Name, Log: log.With("sink", s.Name), Dial: links[s.Name].Dial})
		if err != nil {
			return nil, nil, fmt.Errorf("sink %s: %w", s.Name, err)
		}
		sinks[s.Name] = opened
	}
	return sinks, links, nil
}

// openSpool waits a moment for the lock, which a command such as status may be holding.
func openSpool(cfg *config.Config, sinks map[string]sink.Sink, log *slog.Logger) (*spool.Spool, error) {
	return backoff.RetryWithData(func() (*spool.Spool, error) {
		store, err := spool.Open(spoolOptions(cfg, sinks, log))
		if err != nil && !errors.Is(err, spool.ErrLocked) {
			err = backoff.Permanent(err)
		}
		return store, err
	}, backoff.WithMaxRetries(backoff.NewConstantBackOff(20*time.Millisecond), 25))
}

func spoolOptions(cfg *config.Config, sinks map[string]sink.Sink, log *slog.Logger) spool.Options {
	readers := []spool.ReaderOptions{{Name: queue.DeadLetterReader, Queue: spool.DeadLetters}}
	for _, s := range cfg.Sinks {
		dropOldest := cmp.Or(s.Drain.WhenFull, cfg.Spool.WhenFull) == "drop_oldest"
		readers = append(readers, drain.Readers(s.Name, sinks[s.Name], s.Drain, dropOldest)...)
	}
	return spool.Options{Dir: string(cfg.Spool.Dir), MaxSize: int64(cfg.Spool.MaxSize), Readers: readers, Repack: queue.Repacker, Log: log}
}
