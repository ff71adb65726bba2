package command

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/queue"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
)

const (
	seenPrefix  = "commands/seen/"
	tokenPrefix = "commands/token/"
	horizonKey  = "commands/horizon"
	// remembered is few, because every segment of the spool starts with a copy of the state.
	remembered = 512
)

// A ledger is what the spool knows of commands. It is for one goroutine at a time.
type ledger struct {
	spool *spool.Spool
	queue string
}

// An entry notes a command that has gone to its device, or was about to.
type entry struct {
	// Expires counts milliseconds since 1970.
	Expires int64 `json:"e"`
	// Open is the command's device until its result is in the spool.
	Open string `json:"o,omitempty"`
}

func (l *ledger) entry(id string) (e entry, seen bool) {
	stored := l.spool.State(seenPrefix + id)
	_ = json.Unmarshal(stored, &e) // Its being there is what counts.
	return e, stored != nil
}

func (e entry) encode() []byte {
	encoded, _ := json.Marshal(e) // Numbers and strings always encode.
	return encoded
}

func (l *ledger) number(key string) int64 {
	n, _ := strconv.ParseInt(string(l.spool.State(key)), 10, 64) // Or else there is none.
	return n
}

// token is the highest that this gateway has heard of for a device.
func (l *ledger) token(device string) int64 { return l.number(tokenPrefix + device) }

func (l *ledger) raiseToken(c *fleet.Command) map[string][]byte {
	if c.Token <= l.token(c.Device) {
		return map[string][]byte{}
	}
	return map[string][]byte{tokenPrefix + c.Device: strconv.AppendInt(nil, c.Token, 10)}
}

func (l *ledger) handOver(c *fleet.Command) error {
	if state := l.raiseToken(c); len(state) > 0 {
		return l.spool.Commit(spool.Change{State: state})
	}
	return nil
}

// forgotten reports whether a command may be one that the ledger no longer has. Whatever the clock does, such a one must not run.
func (l *ledger) forgotten(c *fleet.Command) bool {
	return c.Expires.UnixMilli() <= l.number(horizonKey)
}

// begin notes a command, forgetting the one that expires first if there is no room.
func (l *ledger) begin(c *fleet.Command) error {
	state := l.raiseToken(c)
	state[seenPrefix+c.ID] = entry{Expires: c.Expires.UnixMilli(), Open: c.Device}.encode()
	if keys := l.spool.StateKeys(seenPrefix); len(keys) >= remembered {
		oldest, horizon := "", int64(0)
		for _, key := range keys {
			if e, _ := l.entry(strings.TrimPrefix(key, seenPrefix)); e.Open == "" && (oldest == "" || e.Expires < horizon) {
				oldest, horizon = key, e.Expires
			}
		}
		if oldest != "" {
			maps.Copy(state, map[string][]byte{oldest: nil, horizonKey: strconv.AppendInt(nil, max(horizon, l.number(horizonKey)), 10)})
		}
	}
	return l.spool.Commit(spool.Change{State: state})
}

// finish spools a result. That of a command which ran closes its entry, and may use the spool's reserve.
func (l *ledger) finish(id, device string, result fleet.Result) error {
	var batch record.Batch
	now := time.Now()
	series := record.NewSeries(fleet.CommandResult, []record.Tag{{Key: fleet.DeviceTag, Value: device}})
	result.Fields(id).AppendTo(&batch, new(record.Shapes), series, now)
	change := spool.Change{Blocks: queue.AppendBlocks(nil, new(record.Encoder), l.queue, &batch, now.UnixNano(), now.UnixNano()), Urgent: result.Ran}
	if e, _ := l.entry(id); result.Ran {
		change.State = map[string][]byte{seenPrefix + id: entry{Expires: e.Expires}.encode()}
	}
	return l.spool.Commit(change)
}

// open returns the device of each command that has no result.
func (l *ledger) open() map[string]string {
	devices := map[string]string{}
	for _, key := range l.spool.StateKeys(seenPrefix) {
		id := strings.TrimPrefix(key, seenPrefix)
		if e, _ := l.entry(id); e.Open != "" {
			devices[id] = e.Open
		}
	}
	return devices
}
