package export

import (
	"github.com/edgespool/edgespool/agent/store/paging"
	"github.com/edgespool/edgespool/spool"
)

// A MarkRequest names the records that an export has covered, as listed in Page.Covered.
type MarkRequest struct {
	Source
	Numbers spool.Ranges  `json:"numbers"`
	Cursor  paging.Cursor `json:"cursor"`
}

// Marked is the outcome of one page.
type Marked struct {
	Records uint64        `json:"records"`
	Cursor  paging.Cursor `json:"cursor"`
}

// Mark confirms one page of the named records as delivered. It ignores those that are no longer pending.
func (e *Exporter) Mark(request MarkRequest) (Marked, error) {
	queueName, reader := request.names()
	var named spool.Ranges
	named.AddAll(request.Numbers)
	waiting := named.Shared(e.Spool.Reader(reader).Pending())
	var (
		page         = paging.Open(e.Spool, queueName, waiting, request.Cursor)
		confirmation = spool.Confirmation{Reader: reader}
		in           blockReader
	)
	for block, wanted := range page.Blocks() {
		skipped := uint64(0)
		if e.Takes != nil {
			if in.read(block) != nil {
				continue
			}
			for _, r := range in.batch.Records {
				if wanted.Contains(r.Number) && !e.takes(request.Source, r.Series) {
					skipped++
				}
			}
		}
		confirmation.Done.AddAll(wanted)
		confirmation.Skipped += skipped
	}
	if page.Err != nil || len(confirmation.Done) == 0 {
		return Marked{Cursor: page.Cursor}, page.Err
	}
	if err := e.Spool.Commit(spool.Change{Confirm: []spool.Confirmation{confirmation}, Strict: true}); err != nil {
		return Marked{Cursor: request.Cursor}, paging.IgnoreNotPending(err)
	}
	return Marked{Records: confirmation.Done.Count() - confirmation.Skipped, Cursor: page.Cursor}, nil
}
