// Package alarm keeps the alarms that stand in the spool's state, where rules and alerts put them in the
// commit that holds their records. So a restart neither repeats nor forgets one.
package alarm

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/wire"
)

// The keys of the state start with their owner's prefix.
const (
	RulesPrefix  = prefix + "rules/"
	AlertsPrefix = prefix + "agent/"

	prefix = "alarms/"
)

// Kept is the stored form of an alarm that is raised, or about to be.
type Kept struct {
	record.Alarm
	// Changing is the time since which the condition has disagreed with State, or 0.
	Changing int64
}

// ID is short, and the same for all states of one alarm.
func ID(a *record.Alarm) string {
	sum := sha256.Sum256(wire.AppendText(wire.AppendText(wire.AppendText(wire.AppendText(nil, a.Origin), a.Name), a.Subject), a.Field))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// Encode keeps the names that a device gave outside the JSON, which holds only UTF-8.
func (k Kept) Encode() []byte {
	value := wire.AppendText(wire.AppendText(binary.AppendVarint(nil, k.Changing), k.Subject), k.Field)
	k.Subject, k.Field = "", ""
	text, _ := json.Marshal(k.Alarm) // Its numbers are finite, and its times those of records.
	return append(value, text...)
}

// Decode undoes Encode.
func Decode(value []byte) (k Kept, ok bool) {
	in := wire.Reader{Rest: value}
	changing, subject, field := in.Varint(), in.Text(), in.Text()
	if in.Broken || json.Unmarshal(in.Rest, &k.Alarm) != nil {
		return Kept{}, false
	}
	k.Changing, k.Subject, k.Field = changing, record.Series(subject), string(field)
	return k, true
}

// A Store is a spool.
type Store interface {
	StateKeys(prefix string) []string
	State(key string) []byte
}

// Active lists the raised alarms and alerts as of the last commit: the severe first, then the recent.
func Active(store Store) []record.Alarm {
	active := []record.Alarm{}
	for _, key := range store.StateKeys(prefix) {
		if k, ok := Decode(store.State(key)); ok && k.State == record.Raised {
			active = append(active, k.Alarm)
		}
	}
	slices.SortFunc(active, func(a, b record.Alarm) int {
		return cmp.Or(record.CompareAlarms(&a, &b), b.Since.Compare(a.Since), strings.Compare(a.Name, b.Name),
			cmp.Compare(a.Subject, b.Subject), strings.Compare(a.Field, b.Field))
	})
	return active
}
