package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
)

// periodFlags select by time.
type periodFlags struct {
	Since moment `aliases:"from" placeholder:"TIME" help:"Only from this time on: 2026-07-01, '2026-07-01 14:30' (local time), RFC 3339, or an age such as 2h or 7d."`
	Until moment `aliases:"to" placeholder:"TIME" help:"Only before this time."`
}

func (p periodFlags) Validate() error {
	if !p.Until.at.IsZero() && !p.Since.at.Before(p.Until.at) {
		return errors.New("--since must be earlier than --until")
	}
	return nil
}

type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	m.at, err = parseMoment(strings.TrimSpace(string(text)), time.Now())
	return err
}

// parseMoment reads a time without a zone in that of now. It refuses 01/02/2026, which has two meanings.
func parseMoment(spelled string, now time.Time) (time.Time, error) {
	var age option.Duration
	if age.UnmarshalText([]byte(strings.TrimSuffix(spelled, " ago"))) == nil {
		return now.Add(-time.Duration(age)), nil
	}
	// Databases print times as counts since 1970. A shorter number is more likely a date without its dashes.
	if count, err := strconv.ParseInt(spelled, 10, 64); err == nil && count >= 1e9 && len(spelled)%3 == 1 {
		if at := format.EpochOf(count); at.Valid && at.Kind != format.Wrong {
			return time.Unix(0, at.Nanos), nil
		}
	}
	dated := strings.NewReplacer(
		"TODAY", now.Format(time.DateOnly), "YESTERDAY", now.AddDate(0, 0, -1).Format(time.DateOnly), "UTC", "Z", "T", " ", "/", "-",
	).Replace(strings.ToUpper(spelled))
	for _, date := range []string{"2006-1-2", "2.1.2006"} {
		for _, clock := range []string{"", " 15:04", " 15:04:05"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", " Z07:00", " Z0700"} {
				if at, err := time.ParseInLocation(date+clock+zone, dated, now.Location()); err == nil {
					return at, nil
				}
			}
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write the year first, as in 2026-07-01 or '2026-07-01 14:30', or an age such as 2h, or yesterday", spelled)
}
