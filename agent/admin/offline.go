package admin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/host/ownership"
	"github.com/edgespool/edgespool/agent/intake/clock"
	"github.com/edgespool/edgespool/agent/status"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// unlockedFor is how long the lock is left free between two pages. A starting agent asks for it more often.
const unlockedFor = 30 * time.Millisecond

// ErrNoSpool says that no agent has run with this configuration yet.
var ErrNoSpool = errors.New("there is no spool")

func noSpool(cfg *config.Config) error {
	if cfg.File == "" {
		return fmt.Errorf("%w in %s, and no configuration file was found; name the agent's with -c", ErrNoSpool, cfg.Spool.Dir)
	}
	return fmt.Errorf("%w in %s; the agent makes it when it first runs with %s", ErrNoSpool, cfg.Spool.Dir, cfg.File)
}

// answerFromSpool answers one request from the spool of a stopped agent. The error is spool.ErrLocked if an agent runs,
// or has started meanwhile.
func (c *Client) answerFromSpool(e endpoint, answer func(*api) error) error {
	time.Sleep(unlockedFor - time.Since(c.released))
	dir := string(c.Config.Spool.Dir)
	return ownership.As(dir, func() (err error) {
		agent := status.Agent{Config: c.Config, Version: c.Version, Log: c.Log}
		if e.effect >= writesSpool {
			// A mistaken configuration must not leave an empty spool behind.
			if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && e.effect < createsSpool {
				return noSpool(c.Config)
			}
			agent.Spool, err = c.OpenSpool(c.Config, c.Log)
		} else if agent.Spool, err = spool.Inspect(spool.Options{Dir: dir, MaxSize: int64(c.Config.Spool.MaxSize), Policies: queue.Policies}); errors.Is(err, fs.ErrNotExist) {
			err = noSpool(c.Config)
		}
		if err != nil {
			return err
		}
		defer func() { err, c.released = errors.Join(err, agent.Spool.Close()), time.Now() }()
		if agent.Clock = clock.Stored(agent.Spool); e.effect >= writesSpool {
			agent.Clock = clock.Open(agent.Spool, queue.Data, clock.Host, c.Log)
			defer agent.Clock.Close()
		}
		if e.long && e.effect < writesSpool {
			// A starting agent would not wait that long for the lock. What the spool has in memory can still be read.
			_ = agent.Spool.Close() // It was only read.
		}
		return answer(&api{Agent: agent})
	})
}
