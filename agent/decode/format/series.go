package format

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/record"
)

// seriesBudget holds some twenty thousand series. Beyond it, a record costs three small allocations more.
const seriesBudget = 4 << 20

// ownTagPrefix begins the tags that say whose a record is in a fleet.
const ownTagPrefix = "edgespool_"

// A series is a record.Series with what has been seen of its device's clock.
type series struct {
	packed   record.Series
	listed   convert.Device // Nil if the route has no point list.
	clashes  uint32         // Counts the tags that have given way to another.
	quarters int8           // How many quarter hours the clock was ahead last time.
	streak   uint8          // For how many records in a row.
	tagsSeen bool           // The advice needs no further record of it.
}

// A seriesTable remembers the series for each measurement and tags as the decoder gave them.
type seriesTable struct {
	rules *Rules
	// fixed is the route's measurement, and fallback the format's.
	fixed, fallback string
	derived         []string
	known           record.Memo[string, *series]
	key             []byte
	tags            []record.Tag
}

func newSeriesTable(rules *Rules, traits Traits) seriesTable {
	t := seriesTable{rules: rules, fallback: traits.Measurement, derived: traits.DerivedTags, known: record.Memo[string, *series]{Budget: seriesBudget}}
	if !strings.Contains(rules.Measurement, "{") {
		t.fixed = rules.Measurement
	}
	return t
}

func (t *seriesTable) find(measurement, tags, topicTags []byte) (*series, error) {
	t.key = append(append(wire.AppendText(t.key[:0], measurement), tags...), topicTags...)
	if known, ok := record.GetBytes(&t.known, t.key); ok {
		return known, nil
	}
	key, rest, valid := string(t.key), t.key, true
	next := func() string {
		var text []byte
		text, rest = cutText(rest)
		valid = valid && utf8.Valid(text)
		end := len(key) - len(rest)
		return key[end-len(text) : end]
	}
	name := cmp.Or(t.fixed, next(), t.fallback)
	t.tags = t.tags[:0]
	sent := 0
	for len(rest) > 0 {
		fromPayload := len(rest) > len(topicTags)
		tag := record.Tag{Key: next(), Value: next()}
		if fromPayload && strings.HasPrefix(tag.Key, ownTagPrefix) && !pattern.MatchAny(t.rules.TagKeys, tag.Key) {
			return nil, fmt.Errorf("a sender may not set the agent's own tags, unless the route's tag_keys lists them: %q", Excerpt(tag.Key))
		}
		if t.tags = append(t.tags, tag); fromPayload {
			sent++
		}
	}
	if !valid {
		return nil, errNotUTF8
	}
	for key, value := range t.rules.Tags {
		t.tags = append(t.tags, record.Tag{Key: key, Value: value})
	}
	made := &series{clashes: t.renameReplacedTags(sent)}
	made.packed = record.NewSeries(name, withoutEmpty(t.tags))
	if list := t.rules.List; list != nil {
		device, _ := made.packed.Tag(record.DeviceTag)
		made.listed = list.Device(device)
	}
	if size := len(key) + len(made.packed) + 80; t.known.Admit(t.key, size) {
		t.known.Put(key, made, size)
	}
	if cap(t.tags) > 1024 {
		t.tags = nil
	}
	return made, nil
}

// renameReplacedTags adds a number to the key of each payload tag that a later tag would replace, since its value
// may be all that tells two devices apart. The first sent tags are the payload's.
func (t *seriesTable) renameReplacedTags(sent int) (changed uint32) {
	if sent == 0 || len(t.tags) == 1 {
		return 0
	}
	winners := make(map[string]string, len(t.tags))
	for _, tag := range t.tags {
		winners[tag.Key] = tag.Value
	}
	if len(winners) == len(t.tags) {
		return 0
	}
	losers := map[string]int{}
	for i := sent - 1; i >= 0; i-- {
		tag := &t.tags[i]
		if tag.Value == winners[tag.Key] || slices.Contains(t.derived, tag.Key) {
			continue
		}
		for key, taken := tag.Key, true; taken; {
			losers[key]++
			tag.Key = key + "__" + strconv.Itoa(losers[key]+1)
			_, taken = winners[tag.Key]
		}
		changed++
	}
	return changed
}

// withoutEmpty removes the tags of empty topic levels, and with them any that they outrank.
func withoutEmpty(tags []record.Tag) []record.Tag {
	for {
		i := slices.IndexFunc(tags, func(tag record.Tag) bool { return tag.Value == "" })
		if i < 0 {
			return tags
		}
		key := tags[i].Key
		tags = slices.DeleteFunc(tags, func(tag record.Tag) bool { return tag.Key == key })
	}
}
