package record

import "slices"

// columns regroups the values of a block's records by series and field, where neighbours are alike.
// Encoder and decoder fill it with the same tables, and so walk the values in the same order.
type columns struct {
	kinds    []Kind    // By field.
	shapes   [][]int32 // The fields of each shape.
	seriesOf []int32   // By record.
	shapeOf  []int32   // By record.
	previous []Value   // By field: the last number coded, from which the next is predicted.
	clock    predictor

	shapeFields               []int32 // Backs shapes.
	ends, rows, cursor, cells []int32
	present                   []int32
}

func (c *columns) reset() {
	c.kinds, c.shapes, c.shapeFields = c.kinds[:0], c.shapes[:0], c.shapeFields[:0]
	c.seriesOf, c.shapeOf = c.seriesOf[:0], c.shapeOf[:0]
}

// zeroed returns n zeros, in the memory of s if that is large enough.
func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

// each calls visit for every field of every series, with the batch indices of its values in record order.
func (c *columns) each(records []Record, seriesCount int, visit func(field int32, cells []int32)) {
	c.previous = zeroed(c.previous, len(c.kinds))
	c.cursor = zeroed(c.cursor, len(c.kinds))
	c.sortBySeries(seriesCount)
	start := int32(0)
	for _, end := range c.ends[:seriesCount] {
		c.sortByField(records, c.rows[start:end])
		from := int32(0)
		for _, field := range c.present {
			to := c.cursor[field]
			c.cursor[field] = 0
			visit(field, c.cells[from:to])
			from = to
		}
		start = end
	}
}

// sortBySeries is a counting sort of the records into rows.
func (c *columns) sortBySeries(seriesCount int) {
	c.ends = zeroed(c.ends, seriesCount+1)
	for _, series := range c.seriesOf {
		c.ends[series+1]++
	}
	for i := range seriesCount {
		c.ends[i+1] += c.ends[i]
	}
	c.rows = zeroed(c.rows, len(c.seriesOf))
	for row, series := range c.seriesOf {
		c.rows[c.ends[series]] = int32(row)
		c.ends[series]++
	}
}

// sortByField is a counting sort of one series' values into cells. It leaves each field's end in cursor.
func (c *columns) sortByField(records []Record, rows []int32) {
	cursor, present := c.cursor, c.present[:0]
	for _, row := range rows {
		for _, field := range c.shapes[c.shapeOf[row]] {
			if cursor[field] == 0 {
				present = append(present, field)
			}
			cursor[field]++
		}
	}
	total := int32(0)
	for _, field := range present {
		cursor[field], total = total, total+cursor[field]
	}
	cells := slices.Grow(c.cells[:0], int(total))[:total]
	for _, row := range rows {
		first := records[row].first
		for i, field := range c.shapes[c.shapeOf[row]] {
			cells[cursor[field]] = first + int32(i)
			cursor[field]++
		}
	}
	c.present, c.cells = present, cells
}

// base returns the number that a column of this scale starts from: the field's last one, in that scale.
func (c *columns) base(field int32, scale uint8) uint64 {
	last := c.previous[field]
	switch {
	case last.scale == scale:
		return last.bits
	case last.scale == binaryScale || scale == binaryScale:
		return 0
	}
	m := int64(last.bits)
	for s := last.scale; s < scale; s++ {
		m *= 10
	}
	for s := last.scale; s > scale; s-- {
		m /= 10
	}
	return uint64(m)
}

// A predictor guesses a record's time: its series moves on by the same step as the record before did.
// Arithmetic may wrap; the decoder wraps alike.
type predictor struct {
	last     []int64 // By series.
	seen     []bool
	previous int64
	step     int64
}

func (p *predictor) reset(seriesCount int) {
	*p = predictor{last: zeroed(p.last, seriesCount), seen: zeroed(p.seen, seriesCount)}
}

func (p *predictor) guess(series int32) int64 {
	if p.seen[series] {
		return p.last[series] + p.step
	}
	return p.previous
}

func (p *predictor) learn(series int32, t int64) {
	if p.seen[series] {
		p.step = t - p.last[series]
	}
	p.last[series], p.seen[series], p.previous = t, true, t
}
