package main

import (
	"strings"
	"testing"
	"time"
)

func TestTimesAreReadAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 30, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"today": "2026-02-28 23:00:00", "Yesterday": "2026-02-27 23:00:00", "yesterday 2:15": "2026-02-28 01:15:00",
		"2026-02-03": "2026-02-02 23:00:00", "3.2.2026 14:00": "2026-02-03 13:00:00", "2026/02/03 14:00 UTC": "2026-02-03 14:00:00",
		"2026-02-03T14:00:05Z": "2026-02-03 14:00:05", "2 days ago": "2026-02-26 23:30:00",
		"1718000000": "2024-06-10 06:13:20", "1718000000000000000": "2024-06-10 06:13:20",
		"01/02/2026": "", "01-02-26": "", "3.2.26": "", "20260203": "", "202602031400": "",
	} {
		at, err := parseMoment(text, now)
		if (err != nil) != (want == "") || err == nil && at.UTC().Format(time.DateTime) != want {
			t.Errorf("%q gives %v and %v, want %q", text, at.UTC(), err, want)
		}
	}
}

func TestASecondFilterIsNotSilentlyDropped(t *testing.T) {
	code, _, log := call("", "spool", "resend", "db", "--since", "2h", "--device", "a", "--device", "b")
	if code != 2 || !strings.Contains(log, "--device can be given only once") {
		t.Errorf("it exits with %d and says %q", code, log)
	}
}
