package format

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/internal/number"
)

// timeLimit is the start of 2262, the year in which nanoseconds overflow, in seconds.
const timeLimit = 9214646400

// LatestTime is the last time that a record can have, in nanoseconds.
const LatestTime int64 = timeLimit*1e9 - 1

// A Time is a time as a device gave it. The zero value is none, for which the receive time stands.
//
// With no more than four fields, the compiler keeps it in registers.
type Time struct {
	// Nanos counts from 1970, in UTC or, if Local, on the device's wall clock.
	Nanos int64
	// Local says that the device named no zone, so the route's applies.
	Local bool
	Valid bool
	Kind  TimeKind
}

// A TimeKind is what else a decoder knows of a time.
type TimeKind uint8

const (
	// Exact says that the sender has stated the unit and means the time, however unlikely it is.
	Exact TimeKind = iota + 1
	// Sending says that this is the moment at which the message was sent.
	Sending
	// Wrong says that the time cannot be right. The record gets the receive time, and this one as a field.
	// It may be beyond counting in nanoseconds, so Nanos has the bits of a float of seconds.
	Wrong
)

// WrongTime returns a time that cannot be right, given in seconds since 1970.
func WrongTime(seconds float64) Time {
	seconds = max(-math.MaxFloat64, min(seconds, math.MaxFloat64))
	return Time{Nanos: int64(math.Float64bits(seconds)), Valid: true, Kind: Wrong}
}

// Seconds returns a valid time as seconds since 1970.
func (t Time) Seconds() float64 {
	if t.Kind == Wrong {
		return math.Float64frombits(uint64(t.Nanos))
	}
	return float64(t.Nanos/1e9) + float64(t.Nanos%1e9)/1e9
}

// A Unit is that of a number which counts from 1970. The zero value leaves it to the epoch rule.
type Unit uint8

const (
	AnyUnit Unit = iota
	Seconds
	Milliseconds
	Microseconds
	Nanoseconds
)

// Epoch reads a time from the digits of a number. The epoch rule takes it as seconds below 1e11,
// milliseconds below 1e14, microseconds below 1e17, and otherwise nanoseconds. Zero gives no time.
func Epoch(text []byte, unit Unit) (Time, error) {
	if !number.Valid(text) {
		return Time{}, fmt.Errorf("the time is not a number: %q", Excerpt(text))
	}
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	n, ok := number.ReadInteger(digits, 0)
	if unit == AnyUnit {
		unit = Seconds
		for bound := uint64(1e11); unit < Nanoseconds && (!ok || n.Magnitude >= bound); bound *= 1000 {
			unit++
		}
	}
	if unit != Nanoseconds {
		n, ok = number.ReadInteger(digits, 3*int(Nanoseconds-unit))
	}
	if !ok || n.Magnitude >= timeLimit*1e9 || negative && n.Magnitude != 0 {
		count, _ := strconv.ParseFloat(string(text), 64) // Infinite if it is out of range.
		return WrongTime(count / math.Pow10(3*int(unit-Seconds))), nil
	}
	return Time{Nanos: int64(n.Magnitude), Valid: n.Magnitude != 0}, nil
}

// EpochOf is Epoch for a number that has been read already, and whose unit is left to the epoch rule.
func EpochOf(n int64) Time {
	unit := int64(time.Second)
	for bound := int64(1e11); unit > 1 && (n >= bound || n <= -bound); bound *= 1000 {
		unit /= 1000
	}
	if n < 0 || n > LatestTime/unit {
		return WrongTime(float64(n) / float64(int64(time.Second)/unit))
	}
	return Time{Nanos: n * unit, Valid: n != 0}
}

// ParseISO reads RFC 3339 and its usual variants: a space for the T, lower case, no seconds, a zone
// written +0200, +02 or UTC, or no zone at all. A time that cannot be counted in nanoseconds is Wrong.
func ParseISO(text []byte) (Time, bool) {
	const minutesEnd = len("2006-01-02T15:04")
	if len(text) < minutesEnd || text[10] != ' ' && text[10]|0x20 != 't' {
		return Time{}, false
	}
	end := minutesEnd
	for end < len(text) && (text[end]-'0' <= 9 || text[end] == ':' || text[end] == '.' || text[end] == ',') {
		end++
	}
	offset, ok := parseOffset(bytes.TrimPrefix(text[end:], []byte(" ")))
	if !ok {
		return Time{}, false
	}
	// Handed the canonical form in UTC, the time package takes its fast path and allocates nothing.
	var buf [32]byte
	canonical := append(buf[:0], text[:min(end, len("2006-01-02T15:04:05.000000000"))]...)
	canonical[10] = 'T'
	if end == minutesEnd {
		canonical = append(canonical, ":00"...)
	}
	t, err := time.Parse(time.RFC3339, string(append(canonical, 'Z')))
	return timeOf(t.Add(-offset), end == len(text)), err == nil
}

func parseOffset(zone []byte) (time.Duration, bool) {
	switch string(zone) {
	case "", "Z", "z", "UTC":
		return 0, true
	}
	var digits [4]byte
	switch rest := zone[1:]; {
	case zone[0] != '+' && zone[0] != '-':
		return 0, false
	case len(rest) == 2:
		digits = [4]byte{rest[0], rest[1], '0', '0'}
	case len(rest) == 4:
		digits = [4]byte(rest)
	case len(rest) == 5 && rest[2] == ':':
		digits = [4]byte{rest[0], rest[1], rest[3], rest[4]}
	}
	for i := range digits {
		if digits[i] -= '0'; digits[i] > 9 {
			return 0, false
		}
	}
	hours, minutes := time.Duration(10*digits[0]+digits[1]), time.Duration(10*digits[2]+digits[3])
	offset := hours*time.Hour + minutes*time.Minute
	if zone[0] == '-' {
		offset = -offset
	}
	return offset, hours < 24 && minutes < 60
}

func timeOf(t time.Time, local bool) Time {
	if seconds := t.Unix(); seconds <= -timeLimit || seconds >= timeLimit {
		return WrongTime(float64(seconds))
	}
	return Time{Nanos: t.UnixNano(), Local: local, Valid: true}
}

// A TimeFormat says how a time field is written. The zero value takes a number by the epoch rule, or ISO 8601.
type TimeFormat struct {
	unit   Unit
	layout string
	zoned  bool // The layout has a zone.
	named  bool // It has that only as an abbreviation.
}

// ParseTimeFormat reads auto, unix, unix_ms, unix_us, unix_ns, or a layout of the time package.
func ParseTimeFormat(text string) (TimeFormat, error) {
	switch strings.ToLower(text) {
	case "", "auto", "rfc3339", "iso8601":
		return TimeFormat{}, nil
	case "unix", "unix_s":
		return TimeFormat{unit: Seconds}, nil
	case "unix_ms":
		return TimeFormat{unit: Milliseconds}, nil
	case "unix_us":
		return TimeFormat{unit: Microseconds}, nil
	case "unix_ns":
		return TimeFormat{unit: Nanoseconds}, nil
	}
	// A layout must bring a date back, and an afternoon too if it has hours at all.
	probe := time.Date(2031, time.November, 23, 17, 0, 0, 0, time.UTC)
	back, err := time.Parse(text, probe.Format(text))
	if err != nil || !back.Equal(probe) && !back.Equal(probe.Truncate(24*time.Hour)) {
		return TimeFormat{}, fmt.Errorf("%q is no time format; use auto, unix, unix_ms, unix_us or unix_ns, "+
			"or write 2 January 2006, 15:04:05 as the device would, such as \"02.01.2006 15:04:05\"", text)
	}
	numeric, named := strings.Contains(text, "Z07") || strings.Contains(text, "-07"), strings.Contains(text, "MST")
	return TimeFormat{layout: text, zoned: numeric || named, named: named && !numeric}, nil
}

// read gives no time for zero, for no text, and for the date 0000-00-00.
func (f TimeFormat) read(text []byte, zone *time.Location) (Time, error) {
	var t Time
	var ok bool
	switch text = bytes.TrimSpace(text); {
	case len(text) == 0 || bytes.HasPrefix(text, []byte("0000-00-00")):
		return Time{}, nil
	case f.layout != "":
		if t, ok = f.parseLayout(text, zone); !ok {
			return t, fmt.Errorf("the time does not match time_format: %q is not like %q", Excerpt(text), f.layout)
		}
	case f.unit != AnyUnit || number.Valid(text):
		return Epoch(text, f.unit)
	default:
		if t, ok = ParseISO(text); !ok {
			return t, fmt.Errorf("the time is neither a number nor RFC 3339: %q; time_format reads other layouts", Excerpt(text))
		}
	}
	return t, nil
}

func (f TimeFormat) parseLayout(text []byte, zone *time.Location) (Time, bool) {
	if !f.zoned || zone == nil {
		zone = time.UTC
	}
	t, err := time.ParseInLocation(f.layout, string(text), zone)
	// The time package reads an abbreviation that the zone does not know as if it were UTC. Even the offset
	// of GMT+2 only labels the result.
	if f.named && t.Location() != zone {
		abbreviation, offset := t.Zone()
		if abbreviation != "UTC" && !strings.HasPrefix(abbreviation, "GMT") {
			return Time{}, false
		}
		t = t.Add(-time.Duration(offset) * time.Second)
	}
	return timeOf(t, !f.zoned), err == nil
}
