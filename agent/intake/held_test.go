package intake_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/edgebox"
	"github.com/edgespool/edgespool/agent/decode/format/influx"
	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/format/sparkplug"
	"github.com/edgespool/edgespool/agent/decode/format/sparkplug/spb"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/intake"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/record/recordtest"
	"github.com/edgespool/edgespool/agent/store/deadletter"
	"github.com/edgespool/edgespool/agent/store/deadletter/triage"
	"github.com/edgespool/edgespool/agent/store/queue"
	"github.com/edgespool/edgespool/spool"
)

// A gate is the json format, held for each topic until the test opens it.
type gate struct {
	format.Decoder
	opened sync.Map
	// refused are payloads that stay held although their topic is open.
	refused sync.Map
}

func (*gate) Validate() error { return nil }

func (*gate) Capabilities() format.Capabilities { return format.Capabilities{Stateful: true} }

func (g *gate) Traits() format.Traits {
	traits := g.Decoder.Traits()
	traits.Ready = g.Ready
	return traits
}

func (g *gate) Open(env format.Env) (_ format.Decoder, err error) {
	g.Decoder, err = json.NewOptions().Open(env)
	return g, err
}

func (g *gate) Ready(topic string) bool {
	_, ok := g.opened.Load(topic)
	return ok
}

func (g *gate) Decode(m *format.Message, b *format.Builder) error {
	if _, refused := g.refused.Load(string(m.Payload)); (refused || !g.Ready(m.Topic)) && !m.NoRoom {
		return fmt.Errorf("%w: the gate is shut", format.ErrHeld)
	}
	return g.Decoder.Decode(m, b)
}

func newGatedRig(t *testing.T) (*rig, *gate) {
	r, g := newRig(t, 0), &gate{}
	r.routes = []route.Options{{Topic: "gated/{device}", Decoder: g, Types: map[string]string{"n": "integer"}}}
	r.restart()
	return r, g
}

func gated(device, payload string) input.Message {
	return input.Message{Topic: "gated/" + device, Payload: []byte(payload)}
}

// awaitDecoded waits for the books to show so many decoded messages, and returns them.
func (r *rig) awaitDecoded(count uint64) *intake.Books {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		books := intake.StoredBooks(r.spool)["in"]
		if books.Received != books.Decoded+books.Ignored+books.Repeats+books.DeadLetters+books.Held || time.Now().After(deadline) {
			r.Fatalf("books %+v", books)
		}
		if books.Decoded == count {
			return books
		}
	}
}

func (r *rig) lettersWaiting() uint64 {
	return r.spool.Reader(queue.DeadLetterReader).Pending().Count()
}

func (r *rig) held() uint64 { return r.spool.Reader(queue.HeldReader).Pending().Count() }

func TestHeldMessagesAreDecodedUnaidedEvenAfterARestart(t *testing.T) {
	r, g := newGatedRig(t)
	s, first := r.open("", false), gated("a", `{"v":1}`)
	if fault, err := s.Submit(&first); fault != nil || err != nil {
		t.Fatalf("the sender is told %v, %v", fault, err)
	}
	r.send(s, gated("b", `{"v":10}`), gated("a", `{"v":2,"n":0.5}`), gated("a", `{"v":`), input.Message{Topic: "plain/a", Payload: []byte("{")})
	r.send(s, reading(1, 0))
	if books := r.awaitDecoded(1); books.Held != 4 || books.DeadLetters != 1 {
		t.Errorf("books %+v", books)
	}
	if purged, err := triage.Purge(r.spool, triage.Request{}); err != nil || purged.Letters != 1 || r.held() != 4 {
		t.Fatalf("a purge took %d letters and left %d held messages: %v", purged.Letters, r.held(), err)
	}
	r.stop()
	g.opened.Store("gated/a", true)
	r.start()

	books := r.awaitDecoded(3)
	r.wantValues(0, 1, 2)
	if rows := r.rows(); rows[1].Time < noon || rows[2].Time <= rows[1].Time || rows[2].Time > noon+int64(10*time.Millisecond) {
		t.Errorf("they have lost their receive times: %v", rows)
	}
	// The new letters are the malformed one, and the one with a field that does not fit.
	if books.Received != 6 || books.DeadLetters != 2 || books.Held != 1 || r.lettersWaiting() != 2 {
		t.Errorf("books %+v, %d letters", books, r.lettersWaiting())
	}

	g.opened.Store("gated/b", true)
	if books = r.awaitDecoded(4); books.Held != 0 || books.Events["held"] != 4 || books.Events["held_released"] != 4 || r.held() != 0 {
		t.Errorf("books %+v", books)
	}
	r.wantValues(0, 1, 2, 10)
}

func TestAMessageThatIsHeldAgainKeepsItsPlace(t *testing.T) {
	r, g := newGatedRig(t)
	g.refused.Store(`{"v":2}`, true)
	r.send(r.open("", false), gated("a", `{"v":1}`), gated("a", `{"v":2}`), gated("a", `{"v":3}`))
	g.opened.Store("gated/a", true)
	r.awaitDecoded(1)
	g.refused.Clear()
	if books := r.awaitDecoded(3); books.Received != 3 || books.Events["held"] != 3 || books.Events["held_released"] != 3 {
		t.Errorf("books %+v", books)
	}
	r.wantValues(1, 2, 3)
}

func TestAnOvertakenMessageOverwritesNothingOfItsSecond(t *testing.T) {
	r, g := newRig(t, 0), &gate{}
	r.routes = []route.Options{{Topic: "gated/{device}", TimeField: []string{"ts"}, Decoder: g}}
	r.restart()
	at := func(second int64, v int) input.Message {
		return gated("a", fmt.Sprintf(`{"ts":%d,"v":%d}`, noon/1e9+second, v))
	}
	g.opened.Store("gated/a", true)
	g.refused.Store(string(at(0, 2).Payload), true)
	s := r.open("", false)
	r.send(s, at(0, 1), at(0, 2), at(1, 3))
	g.refused.Clear()
	r.awaitDecoded(3)
	r.send(s, at(1, 4))
	r.wantValues(1, 3, 2, 4)
	r.wantTimes(0, time.Second, time.Millisecond, time.Second+time.Millisecond)
}

// noisy is a message of about 2 kB that does not compress.
func noisy(device string, v int) input.Message {
	noise := make([]byte, 1500)
	_, _ = rand.NewChaCha8([32]byte{byte(v), byte(v >> 8)}).Read(noise)
	return gated(device, fmt.Sprintf(`{"v":%d,"s":"%s"}`, v, base64.StdEncoding.EncodeToString(noise)))
}

// deliver plays a sink until the returned function is called, which gives the sorted values of v.
func (r *rig) deliver() (values func() []float64) {
	var (
		got   []float64
		sink  sync.WaitGroup
		store = r.spool
	)
	ctx, stop := context.WithCancel(r.Context())
	sink.Go(func() {
		for ; ; time.Sleep(time.Millisecond) {
			ended, pending := ctx.Err() != nil, store.Reader("db").Pending()
			if len(pending) == 0 {
				if ended {
					return
				}
				continue
			}
			var batch record.Batch
			block, _, err := store.Read(queue.Data, pending[0], nil)
			if err = cmp.Or(err, new(record.Decoder).Append(&batch, block.Data, block.First)); err != nil {
				r.Error(err)
				return
			}
			for i, row := range recordtest.Rows(&batch) {
				if pending.Contains(block.First + uint64(i)) {
					got = append(got, row.Fields["v"].(float64))
				}
			}
			store.Stage(nil, spool.Confirmation{Reader: "db", Done: spool.Ranges{block.Range()}})
		}
	})
	return func() []float64 {
		stop()
		sink.Wait()
		slices.Sort(got)
		return got
	}
}

func wantEachOnce(t *testing.T, values []float64, count int) {
	t.Helper()
	if len(values) != count || len(slices.Compact(values)) != count {
		t.Errorf("%d values are stored, want %d different ones", len(values), count)
	}
}

func TestHeldMessagesNeitherGiveWayNorBlockASmallSpool(t *testing.T) {
	const count = 2000 // They take one and a half times the cap.
	r, g := newGatedRig(t)
	r.options.MaxSize = 2 << 20
	r.restart()
	s, values := r.open("", false), r.deliver()
	for v := 0; v < count; v += 20 {
		var messages []input.Message
		for i := range 20 {
			messages = append(messages, noisy("a", v+i))
		}
		r.send(s, messages...)
	}
	if held, usable := r.spool.Usage(queue.Held); held < usable*4/10 || held > usable*6/10 {
		t.Errorf("held messages take %d bytes of %d", held, usable)
	}
	g.opened.Store("gated/a", true)
	if books := r.awaitDecoded(count); books.DeadLetters+books.Held != 0 {
		t.Errorf("books %+v", books)
	}
	wantEachOnce(t, values(), count)
}

func TestHeldLettersOfTheFirstVersionMoveToTheirOwnQueue(t *testing.T) {
	r := newRig(t, 0)
	r.stop()
	// The first version wrote this spool while Redis was away: three held messages, and a malformed one among them.
	r.options.Dir = t.TempDir()
	r.must(os.CopyFS(r.options.Dir, os.DirFS("testdata/held-letters")))
	g := &gate{}
	r.routes = []route.Options{{Topic: "edgeData/+", Decoder: g}}
	r.start()
	r.restart()
	if books := r.awaitDecoded(0); books.Held != 3 || books.DeadLetters != 1 || r.held() != 3 || r.lettersWaiting() != 1 {
		t.Fatalf("books %+v, with %d held and %d dead", books, r.held(), r.lettersWaiting())
	}
	if letters := r.spool.Stats().Readers[queue.DeadLetterReader]; letters.Delivered+letters.Skipped != 0 {
		t.Errorf("the moved letters count as replayed or purged: %+v", letters)
	}
	r.routes[0].Decoder = edgebox.NewOptions()
	r.restart()
	r.awaitDecoded(3)
	r.wantValues(1, 2, 3)
}

func TestASpoolThatIsFullOfHeldLettersMigratesWhole(t *testing.T) {
	r, g := newGatedRig(t)
	r.stop()
	r.options.MaxSize = 2 << 20
	store, err := spool.Open(r.options)
	r.must(err)
	count := 0
	for stats := store.Stats(); stats.Bytes < stats.Usable-96<<10; stats = store.Stats() {
		var letters deadletter.Messages
		for range 10 {
			m := noisy("a", count)
			letters.Add(&deadletter.Message{Input: "in", Topic: m.Topic, Payload: m.Payload, Size: len(m.Payload), Received: noon - int64(count)*1e9, Reason: format.ErrHeld.Error()})
			count++
		}
		books := fmt.Appendf(nil, `{"received":%d,"dead_letters":%[1]d}`, count)
		r.must(store.Commit(spool.Change{Blocks: letters.AppendBlock(nil), State: map[string][]byte{"held": make([]byte, 8), "books/in": books}}))
	}
	if purged, err := triage.Purge(store, triage.Request{}); err != nil || purged.Letters > 0 {
		t.Errorf("a purge before the migration took %d: %v", purged.Letters, err)
	}
	r.must(store.Close())
	r.start()
	values := r.deliver()
	r.send(r.open("", false), reading(1, count))
	g.opened.Store("gated/a", true)
	r.awaitDecoded(uint64(count + 1))
	wantEachOnce(t, values(), count+1)
}

func TestAHeldSparkplugPayloadWithoutATimeGetsItsReceiveTime(t *testing.T) {
	r := newRig(t, 0)
	r.routes = []route.Options{{Topic: "spBv1.0/#", Decoder: sparkplug.NewOptions()}}
	r.restart()
	s := r.open("", false)
	send := func(verb string, seq, v uint64) {
		metric := spb.Message{}.Number(spb.MetricAlias, 1).Value(spb.MetricValue, spb.DoubleValue, math.Float64bits(float64(v)))
		if verb == "NBIRTH" {
			metric = metric.Data(spb.MetricName, []byte("v")).Number(spb.MetricDatatype, uint64(spb.Double))
		}
		session := spb.Message{}.Data(spb.MetricName, []byte("bdSeq")).Value(spb.MetricValue, spb.LongValue, 1)
		r.send(s, input.Message{Topic: "spBv1.0/g/" + verb + "/n", Payload: spb.Message{}.Data(spb.PayloadMetrics, metric).Data(spb.PayloadMetrics, session).Number(spb.PayloadSeq, seq)})
	}
	send("NBIRTH", 0, 1)
	send("NDATA", 100, 2)
	send("NDATA", 3, 3) // A seq that falls back is a sign of a missed birth.
	if books := r.awaitDecoded(2); books.Held != 1 {
		t.Fatalf("books %+v", books)
	}
	send("NBIRTH", 0, 4)
	r.awaitDecoded(4)
	r.wantValues(1, 2, 4, 3)
	r.wantTimes(0, time.Second, 3*time.Second, 2*time.Second+time.Millisecond) // That millisecond was set aside for it.
}

func TestASendersPrecisionReachesTheDecoderAndOutlivesADeadLetter(t *testing.T) {
	r := newRig(t, 0)
	r.routes = []route.Options{{Topic: "lp", Decoder: influx.NewOptions(), Types: map[string]string{"v": "integer"}}}
	r.restart()
	r.send(r.open("", false),
		input.Message{Topic: "lp", Payload: []byte("m v=1 2"), Precision: time.Hour},
		input.Message{Topic: "lp", Payload: []byte("m v=1.5 3"), Precision: time.Hour})

	r.routes[0].Types = nil
	replayer, err := intake.NewReplayer(r.spool, r.intake, r.routes, r.options.Log)
	r.must(err)
	var batch record.Batch
	replayer.Decode(&deadletter.MessagesOf(r.blocks(queue.DeadLetters)[0])[0], &batch)
	if got := []int64{r.rows()[0].Time, batch.Records[0].Time}; !slices.Equal(got, []int64{int64(2 * time.Hour), int64(3 * time.Hour)}) {
		t.Errorf("times %v", got)
	}
}
