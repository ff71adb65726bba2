package tasmota

import (
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/internal/wire"
)

const (
	offsetPrefix = "tasmota/offset/"
	// maxDevices bounds the remembered offsets. Further devices still show theirs in each live message.
	maxDevices = 10_000

	quarter = 15 * time.Minute
	// maxQuarters is the offset of the zones that are farthest from UTC.
	maxQuarters = 14 * 4
	// tolerance is how far two correct clocks may seem to differ, with the message's travel time.
	tolerance = time.Minute
	// drift is how far ahead a clock may run that no time service corrects.
	drift = 5 * time.Minute
)

// An offset is how far a device's wall clock is ahead of UTC.
type offset struct {
	quarters int8
	// confirmed says that it was measured against a synchronised clock.
	confirmed bool
	route     uint32
}

// offsets remembers each device's offset from UTC, for all routes. Tasmota writes local time without a zone, and leaves
// the factory with UTC+1. But its Time is the moment of sending, so a live message shows the offset.
type offsets struct {
	store   format.Store
	devices map[uint64]offset // Nil until first needed.
	routes  map[uint32]*histogram
	// clockSuspect says that the agent's clock is not synchronised, and disagrees with a confirmed offset.
	clockSuspect bool
}

// A histogram counts a route's devices by their offset.
type histogram [2*maxQuarters + 1]int32

func newOffsets(env format.Env) *offsets { return &offsets{store: env.State} }

// of returns the offset of a message that a device sent when its wall clock showed wall.
func (o *offsets) of(m *format.Message, route uint32, wall int64) (_ time.Duration, known bool) {
	if m.Arrival.HasOffset {
		return m.Arrival.Offset, true
	}
	if o.devices == nil {
		o.load()
	}
	device := xxhash.Sum64String(m.Input)*31 ^ xxhash.Sum64String(m.Topic[:strings.LastIndexByte(m.Topic, '/')])
	last, remembered := o.devices[device]
	if m.Arrival.Live && !m.ClockUnset() {
		ahead := time.Duration(wall - m.Received)
		nearest := ahead.Round(quarter)
		measured := offset{int8(nearest / quarter), m.Arrival.Synchronised, route}
		fits := (ahead-nearest).Abs() <= tolerance && nearest.Abs() <= maxQuarters*quarter
		// The agent's own clock may be wrong: on a board without a battery it is behind by the length of the last power
		// cut.
		if measured.confirmed {
			o.clockSuspect = false
		} else if last.confirmed {
			o.clockSuspect, measured.confirmed = !fits || measured.quarters != last.quarters, true
		}
		if fits && !o.clockSuspect {
			if (!remembered || measured != last) && !m.Replay && !m.Held {
				o.remember(device, measured)
			}
			return nearest, true
		}
	}
	if !remembered {
		last.quarters, remembered = o.inferFromRoute(m, route, wall)
	}
	return time.Duration(last.quarters) * quarter, remembered
}

// leastOffset stands in while no offset is known. It is zero, or else the fewest whole hours with which
// the message was not sent after it arrived.
func leastOffset(m *format.Message, wall int64) time.Duration {
	early := time.Duration(wall-m.Received) - drift
	if early <= 0 || early > maxQuarters*quarter || m.ClockUnset() {
		return 0
	}
	return (early + time.Hour - 1).Truncate(time.Hour)
}

// inferFromRoute returns the offset of the route's other devices, for one whose own is not known. If the agent's clock
// can be trusted, it skips the offsets that would put the message into the future.
func (o *offsets) inferFromRoute(m *format.Message, route uint32, wall int64) (quarters int8, known bool) {
	if !o.clockSuspect && !m.ClockUnset() {
		ahead := time.Duration(wall - m.Received)
		// A live message that is within minutes of a whole hour's offset is better evidence than the other devices are.
		hours := ahead.Round(time.Hour)
		if m.Arrival.Live && o.routes[route] != nil && (ahead-hours).Abs() <= drift && hours.Abs() <= maxQuarters*quarter {
			return int8(hours / quarter), true
		}
		if quarters, known = o.usual(route, ahead-drift); known || m.Arrival.Synchronised {
			return quarters, known
		}
	}
	return o.usual(route, -maxQuarters*quarter)
}

// usual returns the offset that most of a route's devices have, among those from least upwards.
func (o *offsets) usual(route uint32, least time.Duration) (quarters int8, known bool) {
	most := int32(0)
	if counts := o.routes[route]; counts != nil {
		for i, count := range counts {
			if count > most && time.Duration(i-maxQuarters)*quarter >= least {
				most, quarters = count, int8(i-maxQuarters)
			}
		}
	}
	return quarters, most > 0
}

func (o *offsets) remember(device uint64, measured offset) {
	if _, remembered := o.devices[device]; !remembered && len(o.devices) >= maxDevices {
		// Devices that took turns for a place would write state with every message.
		if usual, known := o.usual(measured.route, -maxQuarters*quarter); known && usual == measured.quarters {
			return
		}
		for other := range o.devices {
			o.forget(other)
			o.store.Store(offsetKey(other), nil)
			break
		}
	}
	o.forget(device)
	o.add(device, measured)
	value := []byte{byte(measured.quarters), wire.FlagIf(measured.confirmed, 1)}
	o.store.Store(offsetKey(device), binary.BigEndian.AppendUint32(value, measured.route))
}

func offsetKey(device uint64) string { return offsetPrefix + strconv.FormatUint(device, 16) }

func (o *offsets) add(device uint64, known offset) {
	if o.routes[known.route] == nil {
		o.routes[known.route] = new(histogram)
	}
	o.devices[device] = known
	o.routes[known.route][known.quarters+maxQuarters]++
}

func (o *offsets) forget(device uint64) {
	if last, remembered := o.devices[device]; remembered {
		o.routes[last.route][last.quarters+maxQuarters]--
		delete(o.devices, device)
	}
}

func (o *offsets) load() {
	o.devices, o.routes = map[uint64]offset{}, map[uint32]*histogram{}
	for _, key := range o.store.Keys(offsetPrefix) {
		device, err := strconv.ParseUint(key[len(offsetPrefix):], 16, 64)
		value := o.store.Load(key)
		if err == nil && len(value) == 6 && -maxQuarters <= int8(value[0]) && int8(value[0]) <= maxQuarters {
			o.add(device, offset{int8(value[0]), value[1] == 1, binary.BigEndian.Uint32(value[2:])})
		}
	}
}
