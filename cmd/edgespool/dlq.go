package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/store/deadletter/triage"
)

type dlqCommand struct {
	List   dlqListCommand   `cmd:"" help:"Count the dead letters by cause."`
	Show   dlqShowCommand   `cmd:"" help:"Print dead letters with their payloads."`
	Replay dlqReplayCommand `cmd:"" help:"Try dead letters again with today's configuration."`
	Purge  dlqPurgeCommand  `cmd:"" help:"Delete dead letters for good."`
}

// letterFlags select dead letters.
type letterFlags struct {
	IDs    []uint64 `arg:"" optional:"" name:"id" help:"Only the letters with these numbers."`
	Reason string   `placeholder:"TEXT" help:"Only those whose reason has this text, in any case."`
	Sink   string   `placeholder:"NAME" help:"Only the records that this sink refused."`
	Topic  string   `placeholder:"FILTER" help:"Only those of the topics that this MQTT filter takes."`
	periodFlags
	configFlag
}

func (f *letterFlags) request() triage.Request {
	return triage.Request{Filter: triage.Filter{IDs: f.IDs, Reason: f.Reason, Sink: f.Sink, Topic: f.Topic, Since: f.Since.at, Until: f.Until.at}}
}

func (f *letterFlags) none() string {
	if len(f.IDs) == 0 && f.Reason+f.Sink+f.Topic == "" && f.periodFlags == (periodFlags{}) {
		return "There are no dead letters."
	}
	return "No dead letter matches."
}

// listCauses leaves the request's cursor at the end of what it has counted.
func listCauses(j *job, request *triage.Request) (sorted []triage.Cause, total uint64, err error) {
	defer j.endProgress()
	var causes triage.Causes
	for !request.Cursor.Done {
		page, err := admin.ListLetters.Call(j.ctx, j.client, *request)
		if err != nil {
			return nil, 0, err
		}
		for _, cause := range page.Causes {
			causes.Add(cause)
			total += cause.Count
		}
		request.Cursor = page.Cursor
		j.progress("Reading", page.Cursor.Progress)
	}
	return causes.Sorted(), total, nil
}

func printCauses(j *job, causes []triage.Cause) error {
	table := newTable(j.out)
	fmt.Fprintln(table, "COUNT\tSINK\tOLDEST\tNEWEST\tCAUSE")
	for _, c := range causes {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", grouped(c.Count), printable(cmp.Or(c.Sink, "-")), localTime(c.Oldest), localTime(c.Newest), printable(c.Cause))
		fmt.Fprintf(table, "\t\t\t\t  such as letter %d: %s\n", c.ExampleID, printable(c.Example))
		if len(c.Sources) > 1 {
			fmt.Fprintf(table, "\t\t\t\t  from %s\n", printable(sourcesOf(c)))
		}
	}
	return table.Flush()
}

func sourcesOf(c triage.Cause) string {
	var names []string
	for _, source := range c.Sources {
		names = append(names, source.Name)
	}
	if c.MoreSources {
		names = append(names, "and others")
	}
	return strings.Join(names, ", ")
}

type dlqListCommand struct {
	letterFlags
	JSON bool `help:"Print JSON."`
}

func (l *dlqListCommand) Run(c *console) error {
	return l.runJob(c, func(j *job) error {
		causes, total, err := listCauses(j, new(l.request()))
		switch {
		case err != nil:
			return err
		case l.JSON:
			return printJSON(j.out, map[string]any{"total": total, "causes": causes}, "  ")
		case total == 0:
			_, err := fmt.Fprintln(j.out, l.none())
			return err
		}
		return printCauses(j, causes)
	})
}

type dlqReplayCommand struct {
	letterFlags
}

func (*dlqReplayCommand) Help() string {
	return "A message is decoded again, and a record goes back to the sink that refused it. It is safe to interrupt or repeat. " +
		"A running agent uses the configuration that it has loaded. It waits for the sinks that work, and exits with 1 if a letter stays dead or a record is refused again."
}

func (r *dlqReplayCommand) Run(c *console) error {
	return r.runJob(c, func(j *job) error {
		var (
			sum  triage.Replayed
			kept triage.Causes
			err  error
		)
		for request := r.request(); !request.Cursor.Done && err == nil; {
			var page triage.Replayed
			page, err = admin.ReplayLetters.Call(j.ctx, j.client, request)
			sum.Letters, sum.Records, request.Cursor = sum.Letters+page.Letters, sum.Records+page.Records, page.Cursor
			sum.Stored = append(sum.Stored, page.Stored...)
			for _, cause := range page.Kept {
				kept.Add(cause)
			}
			j.progress("Replaying", page.Cursor.Progress)
		}
		j.endProgress()
		stay := uint64(0)
		for _, cause := range kept.Sorted() {
			stay += cause.Count
		}
		if sum.Letters > 0 {
			fmt.Fprintf(j.out, "Replayed %s as %s.\n", counted(sum.Letters, "dead letter"), counted(sum.Records, "record"))
		} else if stay == 0 && err == nil {
			fmt.Fprintln(j.out, r.none())
		}
		if err != nil {
			return err
		}
		err = followReplay(j, sum.Stored)
		if stay > 0 {
			err = errors.Join(printCauses(j, kept.Sorted()), fmt.Errorf("%s could not be replayed", counted(stay, "dead letter")), err)
		}
		return err
	})
}

// followReplay waits for as long as the sinks get on with a replay's records, and says what became of them.
func followReplay(j *job, stored []triage.Stored) error {
	if len(stored) == 0 {
		return nil
	}
	var deadline time.Time
	for least := uint64(math.MaxUint64); ; time.Sleep(50 * time.Millisecond) {
		outcome, err := admin.FollowReplay.Call(j.ctx, j.client, admin.FollowRequest{Stored: stored})
		if err != nil {
			return err
		}
		if outcome.Expected < least {
			least, deadline = outcome.Expected, time.Now().Add(admin.ReplayPatience)
		}
		if outcome.Expected > 0 && time.Now().Before(deadline) {
			continue
		}
		for _, sentence := range outcome.Sentences {
			fmt.Fprintln(j.out, printable(sentence))
		}
		if outcome.Failed {
			return errors.New("not every record was delivered; see why with: edgespool dlq list")
		}
		return nil
	}
}

type dlqPurgeCommand struct {
	letterFlags
	yesFlag
}

func (p *dlqPurgeCommand) Run(c *console) error {
	return p.runJob(c, func(j *job) error {
		request := p.request()
		if !p.Yes {
			causes, total, err := listCauses(j, &request)
			if err != nil {
				return err
			}
			if total == 0 {
				_, err := fmt.Fprintln(j.out, p.none())
				return err
			}
			if err := printCauses(j, causes); err != nil {
				return err
			}
			if err := p.confirm(j, fmt.Sprintf("Delete %s for good?", counted(total, "dead letter"))); err != nil {
				return err
			}
			// What has arrived since the question was not asked about.
			request.Cursor = request.Cursor.Restart()
		}
		var (
			purged uint64
			err    error
		)
		for !request.Cursor.Done && err == nil {
			var page triage.Purged
			page, err = admin.PurgeLetters.Call(j.ctx, j.client, request)
			purged, request.Cursor = purged+page.Letters, page.Cursor
			j.progress("Purging", page.Cursor.Progress)
		}
		j.endProgress()
		if purged > 0 || err == nil {
			fmt.Fprintf(j.out, "Purged %s.\n", counted(purged, "dead letter"))
		}
		return err
	})
}
