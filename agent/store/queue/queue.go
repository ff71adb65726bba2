// Package queue names the spool's queues and their readers, and packs records into blocks.
package queue

import (
	"fmt"
	"strings"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/spool"
)

// Data is the queue of decoded records. Each sink reads it under its own name.
const Data = "data"

// Alarms is the queue of alarms and of the agent's own alerts, so that neither waits behind data.
const Alarms = "alarms"

// AlarmReader names a sink's reader of Alarms.
func AlarmReader(sink string) string { return sink + "/alarms" }

// DeadbandReader names the reader of Alarms by which a sink's deadband learns of them. It counts in no sink's books.
func DeadbandReader(sink string) string { return deadbandPrefix + sink }

// IsDeadbandReader reports whether DeadbandReader gives this name.
func IsDeadbandReader(reader string) bool { return strings.HasPrefix(reader, deadbandPrefix) }

const deadbandPrefix = "/deadband/"

// DeadLetters is the queue of what could not be decoded or delivered.
const DeadLetters = "dead"

// Held is the queue of messages that cannot be decoded yet.
const Held = "held"

// Policies are for spool.Options. Dead letters stay until someone replays or purges them, and may keep a quarter
// of a full spool. Only further commits release held messages, so those must never keep a commit out.
var Policies = map[string]spool.Policy{
	Data:        {History: true},
	Alarms:      {History: true},
	DeadLetters: {Retained: true, Share: 0.25},
	Held:        {Retained: true},
}

// DeadLetterReader confirms dead letters as they are replayed or purged. No sink can have this name.
const DeadLetterReader = "/dead"

// HeldReader confirms held messages as the intake decodes them.
const HeldReader = "/held"

const ownSuffix = "/own"

// Own names the queue, and its reader, of the records that are for one sink alone: replayed dead letters,
// and records that were set aside so that others could pass.
func Own(sink string) string { return sink + ownSuffix }

// SinkOf returns the sink that a reader belongs to, or "" if none.
func SinkOf(reader string) string {
	sink, _, _ := strings.Cut(reader, "/")
	return sink
}

// AppendBlocks appends the blocks that hold a batch, whose records arrived between oldest and newest.
func AppendBlocks(blocks []spool.Block, encoder *record.Encoder, queue string, batch *record.Batch, oldest, newest int64) []spool.Block {
	for from := 0; from < batch.Len(); {
		to, _ := batch.BlockEnd(from)
		data := encoder.Append(nil, batch, from, to)
		blocks = append(blocks, spool.Block{Queue: queue, Count: to - from, Oldest: oldest, Newest: newest, Data: data})
		from = to
	}
	return blocks
}

// ReadersOf returns every reader that a sink can have.
func ReadersOf(sink string) []string { return []string{sink, AlarmReader(sink), Own(sink)} }

// DecodeBlock appends a block's records to a batch, and fails unless they are as many as the block says.
func DecodeBlock(decoder *record.Decoder, batch *record.Batch, block spool.Block) error {
	before := batch.Len()
	err := decoder.Append(batch, block.Data, block.First)
	if count := batch.Len() - before; err == nil && count != block.Count {
		return fmt.Errorf("the block holds %d records instead of %d", count, block.Count)
	}
	return err
}
