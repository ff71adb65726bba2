package format

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/edgespool/edgespool/agent/record"
)

// The limits on what one message may become. With those of package record, they keep the agent within
// memory.Budget.
const (
	MaxRecords = 60_000
	MaxValues  = 300_000
	// MaxSeries bounds the series that differ: each takes some hundreds of bytes on its way.
	MaxSeries = 20_000
	// MaxNames does the same for field names.
	MaxNames = record.MaxFields
	// MaxSpelledOut bounds the names, tags and strings of all records, each record counted in full.
	MaxSpelledOut = 6 << 20
	// MaxNameLength bounds a flattened field name.
	MaxNameLength = 4096
	// maxSeriesLength bounds a record's measurement and tags together. InfluxDB takes no more either.
	maxSeriesLength = 64 << 10
)

// A message that expands to more than this is large, however small its payload.
const largeValues, largeSpelledOut = 20_000, 1 << 20

// A decoder that checks one of these limits early gives the builder's error.
var (
	ErrValues     = fmt.Errorf("the message has more than %d values", MaxValues)
	ErrSpelledOut = fmt.Errorf("the message's names, tags and strings expand to more than %d MiB", MaxSpelledOut>>20)

	errRecords    = fmt.Errorf("the message has more than %d records", MaxRecords)
	errBlanks     = fmt.Errorf("the message has more than %d objects, arrays and nulls", MaxValues)
	errManySeries = fmt.Errorf("the message has more than %d different series", MaxSeries)
	errManyNames  = fmt.Errorf("the message has more than %d different field names", MaxNames)
	errSeries     = fmt.Errorf("a record's measurement and tags have more than %d KiB", maxSeriesLength>>10)
	errFields     = fmt.Errorf("a record has more than %d fields; the route's drop can leave some out", record.MaxFields)
	errCost       = fmt.Errorf("a record takes more than %d MiB once its names and tags are spelled out for each value; "+
		"the route's drop can leave some out", record.MaxCost>>20)
)

// checkLimits counts the draft towards the message's limits.
func (b *Builder) checkLimits(p *plan) error {
	series := len(b.measurement) + len(b.tags) + len(b.routeMeasurement) + len(b.routeTags)
	b.values += len(b.cells)
	b.spelledOut += max(p.nameBytes, len(b.layout)) + len(b.text) + series
	if b.values > largeValues || b.spelledOut > largeSpelledOut {
		b.message.MarkLarge()
	}
	switch {
	case b.values > MaxValues:
		return ErrValues
	case b.spelledOut > MaxSpelledOut:
		return ErrSpelledOut
	case series > maxSeriesLength:
		return errSeries
	case b.outcome.Records > 0 && b.values > smallMessage:
		return b.distinct.count(b, p)
	}
	return nil
}

// checkEmpty counts a record without values, for which a format may have copied a huge name or tag once more.
// Ordinary ones are free, so that gaps do not make a history too long.
func (b *Builder) checkEmpty() {
	size := len(b.layout) - b.inherited.layout + len(b.tags)
	if b.spelledOut += max(0, size-MaxNameLength); b.spelledOut > MaxSpelledOut {
		b.fail(ErrSpelledOut)
	}
}

// smallMessage is the number of values up to which distinct series and names are not worth counting.
const smallMessage = 2000

// distinct has the hashes of a message's different series, layouts and field names.
type distinct struct{ series, layouts, names hashSet }

type hashSet map[uint64]struct{}

func (s *hashSet) add(hash uint64) (added bool) {
	if *s == nil {
		*s = hashSet{}
	}
	before := len(*s)
	(*s)[hash] = struct{}{}
	return len(*s) > before
}

func (v *distinct) count(b *Builder, p *plan) error {
	if v.names == nil {
		// The first record may have most of the message's names.
		for _, field := range b.batch.Records[b.batch.Len()-b.outcome.Records].Shape.Fields {
			v.names.add(xxhash.Sum64String(field.Name))
		}
	}
	if v.layouts.add(xxhash.Sum64(b.layout)) && p.shape != nil {
		for _, field := range p.shape.Fields {
			v.names.add(xxhash.Sum64String(field.Name))
		}
	}
	switch v.series.add(xxhash.Sum64(b.measurement)*31 ^ xxhash.Sum64(b.tags)); {
	case len(v.series) > MaxSeries:
		return errManySeries
	case len(v.names) > MaxNames:
		return errManyNames
	}
	return nil
}

// checkRecords holds the message's records, which end the batch, to the limits on a record.
func (b *Builder) checkRecords() error {
	for i := b.batch.Len() - b.outcome.Records; i < b.batch.Len(); i++ {
		if b.batch.Oversized(i) {
			return errCost
		}
	}
	return nil
}

// measure counts the values that are not dropped, and checks the limits. It stores no name, so that refusing a
// huge message takes little memory.
func (p *planner) measure(layout []byte) (used int, err error) {
	all, kept := 0, 0
	err = p.each(layout, func(text []byte, _ entry) error {
		if p.table.rules.roleOf(string(text)) != roleDropped {
			used, kept = used+1, kept+len(text)
		}
		switch all += len(text); {
		case all > MaxSpelledOut:
			return ErrSpelledOut
		case used > record.MaxFields:
			return errFields
		case kept > record.MaxCost:
			return errCost
		}
		return nil
	})
	return used, err
}

// addBlank adds an entry that has no value. Nothing else would bound a message of empty groups.
func (b *Builder) addBlank(e entry, key []byte) {
	if b.blanks++; b.blanks > 2*MaxValues {
		b.fail(errBlanks)
		return
	}
	b.addEntry(e, key)
}
