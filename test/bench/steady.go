//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/simulate"
)

const (
	steadyPeakTarget, steadyShareTarget, steadyDelayTarget = 32, 1.0 / 3, 0.5
	flashTarget                                            = 7
)

// A steadyCase is a subject under a load that it carries with ease.
type steadyCase struct {
	who       subject
	work      workload
	perSecond int
	via       string
	input     inputKind
	// promised says that the target for flash writes applies.
	promised bool

	rig      *rig
	volume   *volume
	messages []simulate.Message
	sent     []time.Time

	cpu               time.Duration
	written, received int64
	share             float64
}

func (c *steadyCase) load() string {
	if c.perSecond == 0 {
		return "idle"
	}
	return fmt.Sprintf("%s, %d messages/s", c.work.name, c.perSecond)
}

func steadyCases(b *bench) (cases []*steadyCase) {
	for _, load := range []steadyCase{{work: wide, perSecond: 15}, {work: tasmota, perSecond: 200}} {
		add := func(who subject, via string, input inputKind, promised bool) {
			cases = append(cases, &steadyCase{who: who, work: load.work, perSecond: load.perSecond, via: via, input: input, promised: promised})
		}
		add(edgespool, "MQTT 5", nil, true)
		for _, who := range b.subjects()[1:] {
			add(who, "MQTT 3.1.1", nil, false)
		}
		add(edgespool, "embedded broker", viaBroker(load.work.devices, window), true)
		add(edgespool, "MQTT 3.1.1, window of 20", viaMosquitto("protocol: 3.1.1", "max_inflight_messages 20"), false)
	}
	cases = append(cases, &steadyCase{who: edgespool, work: wide, via: "MQTT 5", promised: true})
	return slices.DeleteFunc(cases, func(c *steadyCase) bool {
		return !b.only.MatchString("steady " + c.load() + " " + c.who.name + " " + c.via)
	})
}

// steady runs its cases side by side, each with a broker, a database and a volume of its own.
func steady(b *bench) {
	cases := steadyCases(b)
	b.within("steady", func(s *scope) {
		var noVolume error
		for _, c := range cases {
			u := setup{work: c.work, input: c.input, buffer: c.who.buffer}
			if c.volume, noVolume = s.mountVolume(); noVolume == nil {
				u.dir = c.volume.mountPoint
			}
			c.rig, c.messages = s.start(u), c.work.take(s, int((b.warmUp+b.period).Seconds()+1)*c.perSecond)
		}
		if noVolume != nil {
			fmt.Printf("\nFlash writes are not measured, as that needs a loop device: %v\n", noVolume)
		}
		s.pace(cases, b.warmUp)
		for _, c := range cases {
			c.mark()
		}
		s.pace(cases, b.period)
		for _, c := range cases {
			c.mark()
		}
		reportSteady(b, cases)
	})
}

// pace sends each case's messages evenly for a time.
func (s *scope) pace(cases []*steadyCase, period time.Duration) {
	began, sent := time.Now(), make([]int, len(cases))
	for elapsed := time.Duration(0); elapsed < period; elapsed = time.Since(began) {
		for i, c := range cases {
			for ; float64(sent[i]) < elapsed.Seconds()*float64(c.perSecond); sent[i]++ {
				c.sent = append(c.sent, time.Now())
				c.rig.send(c.messages[len(c.sent)-1:][:1])
			}
		}
		s.sleep(time.Millisecond)
	}
}

// mark reads the counters. Its second call leaves what they gained since the first.
func (c *steadyCase) mark() {
	c.cpu, c.received = c.rig.cpu()-c.cpu, c.rig.db.received.Load()-c.received
	if c.volume != nil {
		c.written = c.volume.written() - c.written
	}
}

// delay returns the 99th percentile in seconds. The n-th point to arrive is taken for the n-th sent.
func (c *steadyCase) delay() float64 {
	var delays samples
	var points int64
	for i, at := range c.sent {
		points += int64(c.messages[i].Points)
		if at.Sub(c.sent[0]) >= c.rig.warmUp {
			delays = append(delays, c.rig.db.reached(points).at.Sub(at).Seconds())
		}
	}
	return delays.quantile(0.99)
}

func reportSteady(b *bench, cases []*steadyCase) {
	t := newTable("Steady load", "Load", "Subject", "Input", "Peak MiB", "% of a core", "p99 delay, s", "Flash GB a day", "Uplink GB a day")
	perDay := func(bytes int64) float64 { return float64(bytes) / 1e9 * 24 / b.period.Hours() }
	var ours *steadyCase
	for _, c := range cases {
		c.rig.awaitDelivered()
		c.share = 100 * c.cpu.Seconds() / b.period.Seconds()
		var delay, flash any = "", "not measured"
		if c.perSecond > 0 {
			delay = c.delay()
		}
		if c.volume != nil {
			flash = perDay(c.written)
			if c.promised {
				b.atMost(fmt.Sprintf("Flash GB a day: %s, %s", c.load(), c.via), perDay(c.written), min(float64(c.perSecond), 1)*flashTarget)
			}
		}
		t.add(c.load(), c.who.name, c.via, c.rig.peak(), c.share, delay, flash, perDay(c.received))

		switch {
		case c.work.name != wide.name || c.perSecond == 0:
		case c.who == edgespool && c.input == nil:
			ours = c
			b.atMost("Peak MiB at 15,000 points/s", c.rig.peak(), steadyPeakTarget)
			b.atMost("p99 delay at 15,000 points/s, s", c.delay(), steadyDelayTarget)
		case c.who == telegrafMemory && ours != nil:
			b.atMost("CPU at 15,000 points/s, times Telegraf's", ours.share/c.share, steadyShareTarget)
		}
	}
	t.print()
}
