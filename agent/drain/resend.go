package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/intake/clock"
	"github.com/edgespool/edgespool/agent/store/history"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// A resend sends a span of the history to a sink again, because a user has asked for it. It is two values in the spool's
// state, each with one writer: the order, which commands write, and the progress, which the drain writes. The records
// are held and not pending, so a resend stays out of the books, and never takes the room of an undelivered record.

const (
	resendHold = "resend"
	// maxResendRanges keeps the progress small, since most commits save it.
	maxResendRanges = 16
)

func resendKey(sink string) string         { return "sink/" + sink + "/resend" }
func resendProgressKey(sink string) string { return resendKey(sink) + "/progress" }

// A Span selects readings by their own times, from From and before To, and by their names. What is empty selects all.
type Span struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	history.Names
}

func (s *Span) selection() history.Selection {
	selection := s.Select()
	selection.From, selection.To = s.From, s.To
	return selection
}

func (s *Span) equal(other *Span) bool {
	return s.From.Equal(other.From) && s.To.Equal(other.To) && s.Names == other.Names
}

type resendOrder struct {
	Span
	// Began also tells one order from the next.
	Began time.Time `json:"began"`
	// Numbers has, by queue, the delivered records among which the selected ones are.
	Numbers map[string]spool.Ranges `json:"numbers"`
}

// ResendCounts say what has become of a resend's records so far.
type ResendCounts struct {
	Sent uint64 `json:"sent"`
	// Refused counts those that the sink did not take. They do not become dead letters, as the history has them.
	Refused uint64 `json:"refused"`
	// Missed counts those that were damaged, or gave way to newer ones in a full spool. Not all may have been selected.
	Missed uint64    `json:"missed"`
	Ended  time.Time `json:"ended,omitzero"`
}

type resendProgress struct {
	Began time.Time               `json:"began"`
	Left  map[string]spool.Ranges `json:"left"`
	ResendCounts
}

// loadResend returns a nil order if the sink has none.
func loadResend(store *spool.Spool, sink string) (order *resendOrder, progress resendProgress) {
	if json.Unmarshal(store.State(resendKey(sink)), &order) != nil {
		return nil, progress
	}
	if json.Unmarshal(store.State(resendProgressKey(sink)), &progress) != nil || !progress.Began.Equal(order.Began) {
		progress = resendProgress{Began: order.Began, Left: map[string]spool.Ranges{}}
		for name, numbers := range order.Numbers {
			progress.Left[name] = numbers.Clone()
		}
	}
	return order, progress
}

// ResendStatus describes a sink's latest resend. It is under way until it has Ended.
type ResendStatus struct {
	Span
	Began time.Time `json:"began"`
	// Progress goes from 0 to 1.
	Progress float64 `json:"progress"`
	ResendCounts
}

// StoredResend returns the status of a sink's latest resend, or nil if there was none or it was cancelled.
func StoredResend(store *spool.Spool, sink string) *ResendStatus {
	order, progress := loadResend(store, sink)
	if order == nil {
		return nil
	}
	var all, left uint64
	for name, numbers := range order.Numbers {
		all, left = all+numbers.Count(), left+progress.Left[name].Count()
	}
	return &ResendStatus{Span: order.Span, Began: order.Began, Progress: 1 - float64(left)/float64(max(all, 1)), ResendCounts: progress.ResendCounts}
}

var (
	// ErrResending refuses a second resend to a sink.
	ErrResending = errors.New("another resend is under way")
	// ErrNoReadings refuses a resend to a sink that takes only alarms, which would tell people of them again.
	ErrNoReadings = errors.New("it takes no readings")
)

// A ResendPlan says what the spool has for a resend.
type ResendPlan struct {
	// Found says that it has delivered records in the span. Otherwise no resend has begun.
	Found bool `json:"found"`
	// Waiting says that it has records in the span that the sink has yet to get, and will get anyway.
	Waiting bool `json:"waiting"`
	// WholeSince is set if the spool has deleted readings that may have been in the span. It has all from that time on.
	WholeSince time.Time `json:"whole_since,omitzero"`
	// Damaged counts the records that may be in the span and cannot be read.
	Damaged uint64 `json:"damaged"`
}

// Resend orders that the span be sent to a sink again. A running drain must be woken afterwards. Giving the order that is
// under way changes nothing. Calls of Resend and CancelResend must not overlap.
func Resend(ctx context.Context, store *spool.Spool, clk *clock.Clock, sink string, span Span) (plan ResendPlan, err error) {
	readers := store.Stats().Readers
	takes := func(reader string) bool { r, ok := readers[reader]; return ok && !r.Absent }
	if !takes(sink) {
		return plan, ErrNoReadings
	}
	current, progress := loadResend(store, sink)
	underWay := current != nil && progress.Ended.IsZero()
	if underWay && !current.equal(&span) {
		return plan, ErrResending
	}
	var (
		order     = resendOrder{Span: span, Began: time.Now(), Numbers: map[string]spool.Ranges{}}
		selection = span.selection()
		damaged   spool.Ranges
		sources   = []history.Store{{Spool: store, Clock: clk, Queue: queue.Data}}
	)
	selection.Damaged = damaged.Add
	if takes(queue.AlarmReader(sink)) && span.Point == "" {
		sources = append(sources, history.Store{Spool: store, Clock: clk.Alarms(), Queue: queue.Alarms})
	}
	for _, source := range sources {
		found, err := source.Numbers(ctx, selection)
		if err != nil {
			return plan, fmt.Errorf("search the history: %w", err)
		}
		pending := store.Reader(readerOf(sink, source.Queue)).Pending()
		delivered := found.Without(pending)
		plan.Waiting, plan.Damaged, damaged = plan.Waiting || delivered.Count() < found.Count(), plan.Damaged+damaged.Count(), nil
		if len(delivered) > 0 {
			order.Numbers[source.Queue] = joinNearest(delivered, maxResendRanges).Shared(store.Stored(source.Queue)).Without(pending)
		}
	}
	since, err := sources[0].WholeSince(ctx, selection.Series)
	if err != nil {
		return plan, fmt.Errorf("search the history: %w", err)
	}
	if since.After(span.From) {
		plan.WholeSince = since
	}
	if plan.Found = underWay || len(order.Numbers) > 0; underWay || !plan.Found {
		return plan, nil
	}
	holdForResend(store, sink, order.Numbers)
	encoded, err := json.Marshal(&order)
	if err == nil {
		err = store.Commit(spool.Change{State: map[string][]byte{resendKey(sink): encoded}})
	}
	if err != nil {
		holdForResend(store, sink, nil)
	}
	return plan, err
}

// CancelResend ends a sink's resend, and returns how far it had come, or nil if none was under way. A running drain must be
// woken afterwards.
func CancelResend(store *spool.Spool, sink string) (*ResendStatus, error) {
	status := StoredResend(store, sink)
	if status == nil || !status.Ended.IsZero() {
		return nil, nil
	}
	if err := store.Commit(spool.Change{State: map[string][]byte{resendKey(sink): nil, resendProgressKey(sink): nil}}); err != nil {
		return nil, err
	}
	holdForResend(store, sink, nil)
	return status, nil
}

func readerOf(sink, queueName string) string {
	if queueName == queue.Alarms {
		return queue.AlarmReader(sink)
	}
	return sink
}

func holdForResend(store *spool.Spool, sink string, numbers map[string]spool.Ranges) {
	for _, name := range []string{queue.Data, queue.Alarms} {
		store.Reader(readerOf(sink, name)).Hold(resendHold, numbers[name])
	}
}

// joinNearest closes the smallest gaps between the ranges until at most so many are left.
func joinNearest(numbers spool.Ranges, most int) spool.Ranges {
	whole := spool.Ranges{{First: numbers[0].First, End: numbers[len(numbers)-1].End}}
	gaps := whole.Without(numbers)
	slices.SortFunc(gaps, func(a, b spool.Range) int { return cmp.Compare(b.Count(), a.Count()) })
	for _, gap := range gaps[:min(len(gaps), most-1)] {
		whole.Remove(gap)
	}
	return whole
}
