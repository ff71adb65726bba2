package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/status"
	"github.com/edgespool/edgespool/agent/store/history"
)

type spoolResendCommand struct {
	Sink string `arg:"" help:"The sink's name."`
	From moment `aliases:"since" placeholder:"TIME" help:"Send the readings from this time on, by their own times: 2026-03-04, '2026-03-04 05:06' (local time), RFC 3339, or how long ago, such as 2h."`
	To   moment `aliases:"until" placeholder:"TIME" help:"Only those before this time."`
	nameFlags
	Gateway string `placeholder:"NAME" help:"Only what came from this gateway."`
	Cancel  bool   `help:"End the resend that is under way."`
	configFlag
}

func (*spoolResendCommand) Help() string {
	return "It returns at once, and edgespool status shows the progress. A database gets no second row, but a file or a broker gets a second copy."
}

func (r *spoolResendCommand) span() drain.Span {
	return drain.Span{From: r.From.at, To: r.To.at, Names: history.Names{Device: r.Device, Point: r.Point, Measurement: r.Measurement, Gateway: r.Gateway}}
}

func (r *spoolResendCommand) Validate() error {
	switch {
	case r.Cancel && r.span() != drain.Span{}:
		return errors.New("--cancel ends the whole resend, so it takes no times and no filters")
	case !r.Cancel && r.From.at.IsZero():
		return errors.New("say with --from where to begin, as in --from 2h or --from 2026-03-04")
	case !r.To.at.IsZero() && !r.From.at.Before(r.To.at):
		return errors.New("--from must be earlier than --to; for one whole day, give the next day as --to")
	}
	return nil
}

func (r *spoolResendCommand) Run(c *console) error {
	if r.Cancel {
		return r.runJob(c, r.cancel)
	}
	return r.runJob(c, r.begin)
}

func (r *spoolResendCommand) begin(j *job) error {
	span := r.span()
	plan, err := admin.Resend.Call(j.ctx, j.client, admin.ResendRequest{Sink: r.Sink, Span: span})
	if err != nil {
		return err
	}
	if plan.Found {
		fmt.Fprintf(j.out, "%s will be sent %s again, whenever the agent runs and no newer records wait. For the progress, see: edgespool status\n", r.Sink, describeSpan(span))
	}
	if plan.Waiting {
		fmt.Fprintf(j.out, "Readings of that span that %s has not had yet are in its backlog already.\n", r.Sink)
	}
	if !plan.WholeSince.IsZero() {
		fmt.Fprintf(j.out, "The history does not cover the whole span: readings from before %s are no longer all there.\n", localTime(plan.WholeSince))
	}
	if plan.Damaged > 0 {
		fmt.Fprintf(j.out, "Damage has cost %s that may have been in the span.\n", counted(plan.Damaged, "record"))
	}
	if !plan.Found && !plan.Waiting {
		return fmt.Errorf("the spool has none of %s; to see its names and newest times, run: edgespool query latest --local", describeSpan(span))
	}
	return nil
}

func (r *spoolResendCommand) cancel(j *job) error {
	resend, err := admin.CancelResend.Call(j.ctx, j.client, admin.CancelResendRequest{Sink: r.Sink})
	switch {
	case err != nil:
	case resend == nil:
		_, err = fmt.Fprintf(j.out, "No resend to %s is under way.\n", r.Sink)
	default:
		_, err = fmt.Fprintf(j.out, "Cancelled the resend to %s after %s.\n", r.Sink, counted(resend.Sent, "record"))
	}
	return err
}

func describeSpan(span drain.Span) string {
	text := "the readings"
	for _, filter := range [][2]string{{"point", span.Point}, {"measurement", span.Measurement}, {"device", span.Device}, {"gateway", span.Gateway}} {
		if filter[1] != "" {
			text += fmt.Sprintf(" of %s %q", filter[0], filter[1])
		}
	}
	if !span.From.IsZero() {
		text += " from " + zonedTime(span.From)
	}
	if !span.To.IsZero() {
		text += " to " + zonedTime(span.To)
	}
	return text
}

// zonedTime names the zone, since a database shows its gap in UTC and a date on the command line is local.
func zonedTime(t time.Time) string { return localTime(t) + t.Local().Format(" MST") }

// resendShownFor is how long the status tells of a resend that has ended.
const resendShownFor = 24 * time.Hour

func resendLines(s *status.Status, now time.Time) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Sinks)) {
		r := s.Sinks[name].Resend
		if r == nil || !r.Ended.IsZero() && now.Sub(r.Ended) > resendShownFor {
			continue
		}
		state := fmt.Sprintf("%d%% done", int(100*r.Progress))
		if !r.Ended.IsZero() {
			state = "ended at " + localTime(r.Ended)
		}
		line := fmt.Sprintf("sink %s, %s: %s, %s sent", name, describeSpan(r.Span), state, counted(r.Sent, "record"))
		if r.Refused > 0 {
			line += fmt.Sprintf(", %s refused by the sink", grouped(r.Refused))
		}
		if r.Missed > 0 {
			line += fmt.Sprintf(", up to %s damaged or deleted first", grouped(r.Missed))
		}
		lines = append(lines, line)
	}
	return lines
}

func describeHistory(h status.HistoryStatus, now time.Time) string {
	if h.MaxAgeSeconds == 0 {
		return "off"
	}
	text := "none yet"
	if !h.Since.IsZero() {
		text = fmt.Sprintf("since %s (%s)", localTime(h.Since), roughly(max(now.Sub(h.Since), 0)))
	}
	if h.Bytes > 0 {
		text += ", " + byteSize(h.Bytes)
	}
	return fmt.Sprintf("%s; at most %v or %s", text, option.Duration(status.Seconds(h.MaxAgeSeconds)), byteSize(h.MaxBytes))
}
