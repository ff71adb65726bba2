package intake_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/spool"
)

func keyed(key string, v int) input.Message {
	m := reading(0, v)
	m.Key, m.KeyLife = key, time.Hour
	return m
}

func TestARetryUnderTheSameKeyIsARepeatForItsLife(t *testing.T) {
	r := newRig(t, 0)
	r.send(r.open("", false), keyed("a", 1), keyed("a", 1), keyed("b", 1), keyed("a", 2))
	r.restart()
	r.send(r.open("", false), keyed("a", 1), keyed("a", 2))
	r.wantValues(1, 1, 2)
	r.system.Pass(time.Hour)
	r.send(r.open("", false), keyed("a", 2), keyed("a", 2))
	r.wantValues(1, 1, 2, 2)
	if books := r.intake.Books()["in"]; books.Repeats != 4 || books.Received != 8 {
		t.Errorf("books %+v", books)
	}
}

func TestKeysSurviveASnapshotOfTheirJournal(t *testing.T) {
	r := newRig(t, 0)
	many := make([]input.Message, 6000)
	for i := range many {
		many[i] = keyed(fmt.Sprint(i), 1)
	}
	for range 2 {
		r.send(r.open("", false), many...)
		r.restart()
	}
	if got := len(r.rows()); got != len(many) {
		t.Errorf("stored %d, want %d", got, len(many))
	}
}

func TestTheRetryOfADeadLetterFailsAgainAndMakesNoSecondLetter(t *testing.T) {
	r := newRig(t, 0)
	m := keyed("a", 1)
	m.Payload = []byte("{")
	first := r.spool.Next(spool.DeadLetters)
	for range 2 {
		if fault, _ := r.open("", false).Submit(&m); fault == nil {
			t.Fatal("it was taken for stored")
		}
		r.send(r.open("", false), keyed("b", 2))
		r.restart()
	}
	if got := r.spool.Next(spool.DeadLetters) - first; got != 1 {
		t.Errorf("there are %d dead letters, want 1", got)
	}
}

func TestAnUrgentMessageWaitsForNoInterval(t *testing.T) {
	r := newRig(t, 0)
	// The rig's clock stands still, so only the first commit would ever come by itself.
	for range 3 {
		s, m := r.open("", false), reading(1, 1)
		m.WantsAck, m.Urgent = true, true
		_, err := s.Submit(&m)
		r.must(err)
		_, err = s.Synced(t.Context(), nil)
		r.must(err)
	}
}
