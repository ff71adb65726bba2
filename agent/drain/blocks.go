package drain

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

const (
	// cacheSize holds a backlog's block for each of a few sinks.
	cacheSize = 8 << 20
	cacheTime = 5 * time.Second
	// largestBuffer is the size of the largest read buffer that is kept.
	largestBuffer = 1 << 20
)

// A blockCache keeps the decoded blocks that lanes have partly read. All drains share it and its decoder, so more sinks
// take no more memory. Callers hold the lock until they have copied the records they want.
type blockCache struct {
	sync.Mutex
	decoder record.Decoder
	cached  []*cachedBlock // The most recently used is last.
	spare   *cachedBlock
}

type cachedBlock struct {
	cursor
	queue string
	used  time.Time
}

// read returns the first block with any of the wanted numbers, from the cache if possible, and those numbers.
func (bc *blockCache) read(l *lane, wanted spool.Range) (*cachedBlock, spool.Range, error) {
	var c *cachedBlock
	if at := slices.IndexFunc(bc.cached, func(c *cachedBlock) bool { return c.queue == l.queue && c.has(wanted.First) }); at >= 0 {
		c = bc.cached[at]
		bc.cached = without(bc.cached, c)
	} else if c, bc.spare = bc.spare, nil; c == nil {
		c = &cachedBlock{cursor: cursor{decoder: &bc.decoder}}
	}
	size := c.size
	for _, other := range bc.cached {
		size += other.size
	}
	for len(bc.cached) > 0 && (size > cacheSize || time.Since(bc.cached[0].used) > cacheTime) {
		size -= bc.cached[0].size
		bc.drop(bc.cached[0])
	}
	c.queue, c.used, bc.cached = l.queue, time.Now(), append(bc.cached, c)
	numbers, err := c.read(l, wanted)
	if numbers.Count() == 0 {
		bc.drop(c)
	}
	return c, numbers, err
}

func (bc *blockCache) drop(c *cachedBlock) {
	c.clear()
	bc.cached, bc.spare = without(bc.cached, c), c
}

// A cursor has the records of the last block that it read.
type cursor struct {
	decoder *record.Decoder
	batch   record.Batch
	numbers spool.Range
	size    int // Estimates the memory of batch, with its names.
	buffer  []byte
}

func (c *cursor) has(number uint64) bool { return c.numbers.First <= number && number < c.numbers.End }

func (c *cursor) clear() {
	c.batch.Reset()
	c.numbers, c.size = spool.Range{}, 0
}

// read loads the first block with any of the wanted numbers, and returns those that it has.
func (c *cursor) read(l *lane, wanted spool.Range) (spool.Range, error) {
	for !c.has(wanted.First) {
		block, ok, err := l.drain.spool.Read(l.queue, wanted, c.buffer)
		if !ok {
			return spool.Range{}, err
		}
		if c.buffer = block.Data; cap(c.buffer) > largestBuffer {
			c.buffer = nil
		}
		c.clear()
		if l.blamed("block", block.First) {
			if err := l.deadLetterBlock(block); err != nil {
				return spool.Range{}, err
			}
			wanted.First = block.Range().End
			continue
		}
		if err := c.decode(l, block); err != nil {
			l.drain.spool.Reader(l.reader).Unreadable(block, err)
			wanted.First = block.Range().End
			continue
		}
		wanted.First = max(wanted.First, block.First)
	}
	return spool.Range{First: wanted.First, End: min(wanted.End, c.numbers.End)}, nil
}

func (c *cursor) decode(l *lane, block spool.Block) error {
	end := func() {}
	if guard := l.drain.guard; guard.Careful() {
		end = guard.Begin(context.Background(), l.item("block", block.First))
	}
	err := queue.DecodeBlock(c.decoder, &c.batch, block)
	if end(); err != nil { // A deferred call would also run in a panic, and clear the evidence.
		return err
	}
	c.numbers, c.size = block.Range(), c.batch.Size()+2*record.InflatedSize(block.Data)
	return nil
}
