// Package export takes records out of a spool and into one, for sites without a link, and checks a spool.
package export

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/edgespool/edgespool/agent/intake/clock"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/history"
	"github.com/edgespool/edgespool/agent/store/paging"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// pageSize bounds the encoded blocks of one page.
const pageSize = 1 << 20

// A Source selects the records to export. Without a Sink it is the whole data queue. With one, it is the records that
// wait for that sink in the given lane.
type Source struct {
	Sink string `json:"sink,omitempty"`
	Lane Lane   `json:"lane,omitempty"`
}

// A Lane is one of the queues that a sink reads.
type Lane string

const (
	Data   Lane = ""
	Alarms Lane = "alarms"
	Own    Lane = "own"
)

func (s Source) names() (queueName, reader string) {
	switch s.Lane {
	case Own:
		return queue.Own(s.Sink), queue.Own(s.Sink)
	case Alarms:
		return queue.Alarms, queue.AlarmReader(s.Sink)
	}
	return queue.Data, s.Sink
}

// An Exporter works on one spool.
type Exporter struct {
	Spool *spool.Spool
	// Clock is that of the source's queue.
	Clock *clock.Clock
	// Writable says that the spool is open for writing, so the times of exported records can be made final.
	Writable bool
	// Takes is the filter of the source's sink, or nil if it takes all.
	Takes func(record.Series) bool
}

func (e *Exporter) takes(source Source, series record.Series) bool {
	return e.Takes == nil || source.Lane == Own || e.Takes(series)
}

// A Request asks for one page of the records that have the Names, and whose times are from Since and before Until.
type Request struct {
	Source
	history.Names
	Since  time.Time     `json:"since,omitzero"`
	Until  time.Time     `json:"until,omitzero"`
	Cursor paging.Cursor `json:"cursor"`
}

func (r *Request) covers(series record.Series, nanos int64) bool {
	t := time.Unix(0, nanos)
	return !t.Before(r.Since) && (r.Until.IsZero() || t.Before(r.Until)) && r.HasSeries(series)
}

// A Block is records in the form of record.Encoder, with their final times.
type Block struct {
	Count int    `json:"count"`
	Data  []byte `json:"data"`
}

// A Page is a piece of an export.
type Page struct {
	Blocks []Block `json:"blocks"`
	Points uint64  `json:"points"`
	// Covered has the numbers of the exported records, and of the records between them that the sink's filter skips.
	Covered spool.Ranges `json:"covered,omitempty"`
	// Unreadable counts records whose blocks could not be decoded.
	Unreadable uint64        `json:"unreadable,omitempty"`
	Cursor     paging.Cursor `json:"cursor"`
}

// Read exports one page.
func (e *Exporter) Read(request Request) (Page, error) {
	if request.Sink == "" {
		return e.readRetained(request)
	}
	queueName, reader := request.names()
	var (
		page = paging.Open(e.Spool, queueName, e.Spool.Reader(reader).Pending(), request.Cursor)
		in   blockReader
		out  pageWriter
	)
	if request.Lane != Own {
		out.fixTimes = e.fixTimes
	}
	for block, wanted := range page.Blocks() {
		if in.read(block) != nil {
			out.Unreadable += wanted.Count()
			continue
		}
		// A record that was exported only in part must not count as delivered.
		if covered := e.choose(&request, &in.batch, wanted, &out); request.Point == "" {
			out.Covered.AddAll(covered)
		}
		if out.full() {
			break
		}
	}
	out.flush()
	out.Cursor = page.Cursor
	return out.Page, page.Err
}

// errPageEnd ends a walk.
var errPageEnd = errors.New("the page is full")

// readRetained goes through package history, which passes over the files that have nothing for the request.
func (e *Exporter) readRetained(request Request) (Page, error) {
	var (
		queueName, _ = request.names()
		out          pageWriter
		damaged      spool.Ranges
		deadline     = time.Now().Add(paging.PageTime)
		sel          = request.Select()
		end          = cmp.Or(request.Cursor.End, e.Spool.Next(queueName))
	)
	if stored := e.Spool.Stored(queueName); len(stored) > 0 {
		request.Cursor.Next = max(request.Cursor.Next, stored[0].First)
	}
	done := spool.Range{First: request.Cursor.Next, End: end}
	sel.From, sel.To, sel.Damaged = request.Since, request.Until, damaged.Add
	endAt := func(next uint64) error {
		if !out.full() && time.Now().Before(deadline) {
			return nil
		}
		done.End = next
		return errPageEnd
	}
	// It goes part by part, so that the page ends in time even where nothing is selected.
	for _, part := range e.Spool.Parts(queueName, done) {
		sel.Numbers = part.Numbers
		err := history.Store{Spool: e.Spool, Clock: e.Clock, Queue: queueName}.Walk(context.Background(), sel, func(batch *record.Batch) error {
			for i := range batch.Records {
				out.selected.Copy(batch, i)
			}
			return endAt(batch.Records[batch.Len()-1].Number + 1)
		})
		if err == nil {
			err = endAt(part.Numbers[len(part.Numbers)-1].End)
		}
		if errors.Is(err, errPageEnd) {
			break
		} else if err != nil {
			return Page{}, err
		}
	}
	out.flush()
	out.Unreadable, out.Cursor = damaged.Intersect(done).Count(), paging.Cursor{Next: done.End, End: end, Done: done.End == end, Progress: 1}
	if before := request.Cursor.Progress; !out.Cursor.Done {
		out.Cursor.Progress = before + (1-before)*float64(done.Count())/float64(end-done.First)
	}
	return out.Page, nil
}

// A pageWriter encodes the records that are put into selected.
type pageWriter struct {
	Page
	selected record.Batch
	// fixTimes is nil if the times are final.
	fixTimes func(*record.Batch)
	shapes   record.Shapes
	encoder  record.Encoder
	size     int
}

// full encodes records only once there are many, as small blocks compress badly.
func (w *pageWriter) full() bool {
	if w.selected.Size() >= pageSize {
		w.flush()
	}
	return w.size >= pageSize
}

func (w *pageWriter) flush() {
	if w.fixTimes != nil {
		w.fixTimes(&w.selected)
	}
	for i := range w.selected.Records {
		w.selected.Records[i].Stamped = false // The importing agent must not correct these times.
	}
	for _, block := range queue.AppendBlocks(nil, &w.encoder, "", &w.selected, 0, 0) {
		w.Blocks, w.size = append(w.Blocks, Block{Count: block.Count, Data: block.Data}), w.size+len(block.Data)
	}
	w.Points += uint64(w.selected.Points())
	w.selected.Reset()
}

// choose copies what the request wants of one block, with the times as they are stored.
func (e *Exporter) choose(request *Request, from *record.Batch, wanted spool.Ranges, to *pageWriter) (covered spool.Ranges) {
	corrected := record.Batch{Records: from.Records}
	if request.Lane != Own && (!request.Since.IsZero() || !request.Until.IsZero()) {
		corrected.Records = slices.Clone(from.Records)
		e.Clock.Correct(&corrected)
	}
	for _, r := range wanted {
		for number := r.First; number < r.End; number++ {
			i := int(number - from.Records[0].Number)
			if e.takes(request.Source, from.Records[i].Series) {
				if !request.covers(from.Records[i].Series, corrected.Records[i].Time) {
					continue
				}
				if fields := from.Records[i].Shape.Fields; request.Point == "" {
					to.selected.Copy(from, i)
				} else {
					to.selected.CopyMarked(from, i, &to.shapes, func(field int) bool { return fields[field].Name == request.Point })
				}
			}
			covered.AddNumber(number)
		}
	}
	return covered
}

func (e *Exporter) fixTimes(batch *record.Batch) {
	if e.Writable {
		e.Clock.Offer(batch)
	} else {
		e.Clock.Correct(batch)
	}
}

// A blockReader holds the records of the last block that it read.
type blockReader struct {
	decoder record.Decoder
	batch   record.Batch
}

func (r *blockReader) read(block spool.Block) error {
	r.batch.Reset()
	return queue.DecodeBlock(&r.decoder, &r.batch, block)
}
