package intake

import (
	"encoding/json"

	"github.com/edgespool/edgespool/agent/store/deadletter"
	"github.com/edgespool/edgespool/agent/store/paging"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// heldLettersKey is in the state of a spool that has held messages among its dead letters.
const heldLettersKey = "held"

// moveHeldLetters gives those messages their own queue. Each commit moves a few, with their counts, so a crash
// loses none and a full spool needs only its reserve.
func moveHeldLetters(store *spool.Spool) error {
	if store.State(heldLettersKey) == nil {
		return nil
	}
	_, usable := store.Usage(queue.Held)
	limit := int(min(usable/32, 1<<20))
	for cursor := (paging.Cursor{}); !cursor.Done; {
		var (
			moved   deadletter.Messages
			numbers spool.Ranges
		)
		all, state := StoredBooks(store), map[string][]byte{}
		page := paging.Open(store, queue.DeadLetters, store.Reader(queue.DeadLetterReader).Pending(), cursor)
		for block, waiting := range page.Blocks() {
			for i, m := range deadletter.MessagesOf(block) {
				if number := block.First + uint64(i); m.Held() && waiting.Contains(number) {
					moved.Add(&m)
					numbers.AddNumber(number)
					if books := all[m.Input]; books != nil && books.DeadLetters > 0 {
						books.DeadLetters, books.Held = books.DeadLetters-1, books.Held+1
					}
				}
			}
			if moved.Size() > limit {
				break
			}
		}
		if cursor = page.Cursor; page.Err != nil {
			return page.Err
		}
		if len(numbers) == 0 {
			continue
		}
		for name, books := range all {
			state[booksPrefix+name], _ = json.Marshal(books) // Numbers always encode.
		}
		err := store.Commit(spool.Change{
			Blocks: appendHeld(nil, &moved), State: state, Urgent: true,
			// As Dead, they count neither as replayed nor as purged.
			Confirm: []spool.Confirmation{{Reader: queue.DeadLetterReader, Done: numbers, Dead: numbers.Count()}},
		})
		if err != nil {
			return err
		}
	}
	return store.Commit(spool.Change{State: map[string][]byte{heldLettersKey: nil}})
}
