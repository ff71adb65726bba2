package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// A finder does what all searches share: it finds the parts that may have selected records, and those records in them.
type finder struct {
	Store
	ctx     context.Context
	sel     Selection
	queue   string
	numbers spool.Range
	// span has the times that are selected at present. A search may narrow it as it goes.
	span span
	// keepsMarks is set if the records may go to a sink, which has to know a correction as one.
	keepsMarks bool
	// damage is held while sel.Damaged is called.
	damage *sync.Mutex

	reader   spool.PartReader
	decoder  record.Decoder
	listing  []byte
	selected []int32
	// batch has the present block.
	batch record.Batch

	series      record.Memo[record.Series, knownSeries]
	projections record.Memo[*record.Shape, projection]
	shapes      record.Shapes
}

type knownSeries struct {
	// own is a copy that keeps no block's names alive.
	own      record.Series
	selected bool
	// device is set if the series is selected.
	device string
}

// A projection is a shape with only its selected fields, and their places in the whole. It is empty if there are none.
type projection struct {
	shape  *record.Shape
	places []int32
}

func (s Store) newFinder(ctx context.Context, sel Selection) *finder {
	f := &finder{Store: s, ctx: ctx, sel: sel, queue: cmp.Or(s.Queue, queue.Data), span: sel.span(), damage: new(sync.Mutex)}
	f.numbers.End = s.Spool.Next(f.queue)
	if n := len(sel.Numbers); n > 0 {
		f.numbers = spool.Range{First: sel.Numbers[0].First, End: min(f.numbers.End, sel.Numbers[n-1].End)}
	}
	f.series.Budget, f.projections.Budget = 1<<20, 1<<20
	return f
}

func (f *finder) know(series record.Series) knownSeries {
	known, ok := f.series.Get(series)
	if !ok {
		known.own = record.Series(strings.Clone(string(series)))
		if known.selected = f.sel.Series == nil || f.sel.Series(known.own); known.selected {
			known.device = fleet.DeviceOf(known.own)
		}
		f.series.Put(known.own, known, len(series)+len(known.device)+128)
	}
	return known
}

func (f *finder) selectsField(name string) bool { return f.sel.Field == nil || f.sel.Field(name) }

func (f *finder) project(shape *record.Shape) projection {
	p, ok := f.projections.Get(shape)
	if ok {
		return p
	}
	var fields []record.Field
	for i, field := range shape.Fields {
		selected := f.selectsField(field.Name)
		if field == record.CorrectionMark && i > 0 {
			selected = f.keepsMarks && fields != nil
		}
		if selected {
			fields, p.places = append(fields, field), append(p.places, int32(i))
		}
	}
	if fields != nil {
		p.shape = f.shapes.Intern(fields)
	}
	if !shape.Rare {
		f.projections.Put(shape, p, 2*shape.Size())
	}
	return p
}

// copyRecord appends a selected record of the present block, with its selected fields. It returns the shape of those.
func (f *finder) copyRecord(to *record.Batch, i int32) *record.Shape {
	r := f.batch.Records[i]
	p := f.project(r.Shape)
	r.Series, r.Shape = f.know(r.Series).own, p.shape
	to.CopyValues(r, &f.batch, int(i), p.places)
	return p.shape
}

// A part is one that may have selected records.
type part struct {
	spool.Part
	// times covers those records' corrected times. Until known is set, it says nothing.
	times spans
	known bool
}

func (p *part) mayHave(s span) bool { return !p.known || p.times.overlap(s) }

func (p *part) extent() spool.Range {
	return spool.Range{First: p.Numbers[0].First, End: p.Numbers[len(p.Numbers)-1].End}
}

// parts yields them in the order of their numbers. It stops early if the context ends.
func (f *finder) parts(yield func(*part) bool) {
	for _, stored := range f.Spool.Parts(f.queue, f.numbers) {
		p := &part{Part: stored}
		if f.consultIndex(p); f.ctx.Err() != nil || p.mayHave(f.span) && !yield(p) {
			return
		}
	}
}

// offsets returns what corrections may add to the times that are stored in the part.
func (f *finder) offsets(p *part) []int64 {
	if f.Clock == nil {
		return []int64{0}
	}
	return f.Clock.Offsets(p.extent())
}

func (f *finder) consultIndex(p *part) {
	x, ok := parseIndex(p.Index())
	if !ok {
		return
	}
	offsets := f.offsets(p)
	cover := func(covered *spans, stored spans) {
		for _, s := range stored {
			for _, offset := range offsets {
				covered.add(s.shifted(offset), spansOfPack)
			}
		}
	}
	p.known = true
	if cover(&p.times, x.times); !p.times.overlap(f.span) || f.sel.Series == nil && f.sel.Field == nil {
		return
	}
	var (
		narrower spans
		sets     = map[int]bool{}
	)
	whole := x.eachEntry(&f.listing, func(e *entry) {
		if !f.know(e.series).selected {
			return
		}
		selected, ok := sets[e.set]
		if !ok {
			for name := range e.names {
				if selected = f.selectsField(name); selected {
					break
				}
			}
			sets[e.set] = selected
		}
		if selected {
			cover(&narrower, e.times)
		}
	})
	if whole {
		p.times = narrower
	}
}

type direction bool

const forwards, backwards direction = false, true

// A chooser sees a block's records without their values, and the indices of the selected ones, of which there are some.
// It reports whether it needs their values.
type chooser func(block *spool.Block, records []record.Record, selected []int32) bool

// read calls choose for each block of the part that has selected records. If that wants their values, it then calls take,
// for which they are in f.batch and f.selected. Afterwards the part's times are known.
func (f *finder) read(p *part, order direction, choose chooser, take func() error) error {
	if err := f.ctx.Err(); err != nil {
		return err
	}
	blocks, err := f.reader.Open(p.Part)
	if errors.Is(err, spool.ErrMoved) {
		return f.follow(p, order, choose, take)
	} else if err != nil {
		return err
	}
	missing := p.Numbers.Clone()
	for i := range blocks {
		missing.Remove(blocks[i].Range())
	}
	f.reportDamage(missing)
	var (
		times     spans
		block     *spool.Block
		corrected = len(f.offsets(p)) > 1
		choice    = f.choice()
	)
	choice.Records = func(records []record.Record, chosen []int32) bool {
		if corrected {
			f.Clock.Correct(&record.Batch{Records: records})
		}
		f.selectRecords(p, records, chosen, &times)
		return len(f.selected) > 0 && choose(block, records, f.selected)
	}
	for i := range blocks {
		if err := f.ctx.Err(); err != nil {
			return err
		}
		if order == backwards {
			i = len(blocks) - 1 - i
		}
		block = &blocks[i]
		f.batch.Rewind(record.Mark{})
		if f.decoder.AppendChosen(&f.batch, f.reader.Data(i), block.First, choice) != nil {
			f.reportDamage(p.Numbers.Intersect(block.Range()))
		} else if f.batch.Len() > 0 {
			if err := take(); err != nil {
				return err
			}
		}
	}
	p.times, p.known = times, true
	return nil
}

func (f *finder) reportDamage(numbers spool.Ranges) {
	f.damage.Lock()
	defer f.damage.Unlock()
	if f.sel.Damaged != nil {
		for _, r := range numbers {
			f.sel.Damaged(r)
		}
	}
}

// follow reads a part's records where they are now.
func (f *finder) follow(p *part, order direction, choose chooser, take func() error) error {
	var moved []*part
	for _, r := range p.Numbers {
		for _, now := range f.Spool.Parts(f.queue, r) {
			moved = append(moved, &part{Part: now})
		}
	}
	if order == backwards {
		slices.Reverse(moved)
	}
	for _, now := range moved {
		if err := f.read(now, order, choose, take); err != nil {
			return err
		}
	}
	return nil
}

func (f *finder) choice() (c record.Choice) {
	if f.sel.Series != nil {
		c.Series = func(series record.Series) bool { return f.know(series).selected }
	}
	if f.sel.Field != nil {
		c.Fields = func(shape *record.Shape) []int32 { return f.project(shape).places }
	}
	return c
}

// selectRecords sets f.selected, given the records of the selected series. It adds to times those of the records that are
// selected but for their time.
func (f *finder) selectRecords(p *part, records []record.Record, chosen []int32, times *spans) {
	var (
		shape     *record.Shape
		hasFields bool
	)
	f.selected = f.selected[:0]
	for _, i := range chosen {
		r := &records[i]
		if r.Shape != shape {
			shape, hasFields = r.Shape, f.sel.Field == nil || f.project(r.Shape).shape != nil
		}
		if !hasFields || !p.Numbers.Contains(r.Number) || f.sel.Numbers != nil && !f.sel.Numbers.Contains(r.Number) {
			continue
		}
		if times.add(span{r.Time, r.Time}, spansOfPack); f.span.contains(r.Time) {
			f.selected = append(f.selected, i)
		}
	}
}
