package sinkstate

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/drain"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

const leftoversKey = "leftovers"

// NoteLeftovers takes the result of FollowRenames, before any sink runs, and moves a renamed sink's own queue. A leftover
// is a sink that has left without a backlog, or whose new name waits for every record of it.
func NoteLeftovers(store *spool.Spool, sinks []config.Sink, heirs map[string]string) error {
	if len(heirs) == 0 && store.State(leftoversKey) == nil {
		return nil
	}
	var errs []error
	names := leftovers(store)
	for name, heir := range heirs {
		if heir != "" {
			errs = append(errs, moveQueue(store, queue.Own(name), queue.Own(heir)))
		}
		if !hasOwnBacklog(store, name, heir) {
			names = append(names, name)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return slices.ContainsFunc(sinks, func(s config.Sink) bool { return s.Name == name })
	})
	encoded, _ := json.Marshal(names) // Strings always encode.
	store.Stage(map[string][]byte{leftoversKey: encoded})
	return errors.Join(errs...)
}

// moveQueue is for queues whose one reader has their name. Each commit adds and confirms the same records.
func moveQueue(store *spool.Spool, from, to string) error {
	var (
		decoder     record.Decoder
		encoder     record.Encoder
		all, chosen record.Batch
	)
	for _, wanted := range store.Reader(from).Pending() {
		for wanted.First < wanted.End {
			block, ok, err := store.Read(from, wanted, nil)
			if err != nil {
				return err
			} else if !ok {
				break
			}
			all.Reset()
			chosen.Reset()
			if err := queue.DecodeBlock(&decoder, &all, block); err != nil {
				return err
			}
			done := spool.Ranges{wanted}.Intersect(block.Range())
			for i, r := range all.Records {
				if done.Contains(r.Number) {
					chosen.Copy(&all, i)
				}
			}
			if err := store.Commit(spool.Change{
				Blocks:  queue.AppendBlocks(nil, &encoder, to, &chosen, block.Oldest, block.Newest),
				Confirm: []spool.Confirmation{{Reader: from, Done: done, Skipped: done.Count()}},
			}); err != nil {
				return err
			}
			wanted.First = block.Range().End
		}
	}
	return nil
}

func hasOwnBacklog(store *spool.Spool, sink, heir string) bool {
	for i, reader := range queue.ReadersOf(sink) {
		pending := store.Reader(reader).Pending()
		if heir != "" && reader != queue.Own(sink) {
			pending = pending.Without(store.Reader(queue.ReadersOf(heir)[i]).Pending())
		}
		if len(pending) > 0 {
			return true
		}
	}
	return false
}

// ForgetLeftovers gives up what the spool has for the leftovers, and for further sinks that have left.
func ForgetLeftovers(store *spool.Spool, further []string) error {
	var errs []error
	for _, name := range slices.Concat(leftovers(store), further) {
		_, err := drain.Forget(store, name)
		errs = append(errs, err)
	}
	if store.State(leftoversKey) != nil {
		store.Stage(map[string][]byte{leftoversKey: nil})
	}
	return errors.Join(errs...)
}

func leftovers(store *spool.Spool) (names []string) {
	_ = json.Unmarshal(store.State(leftoversKey), &names) // There are usually none.
	return names
}
