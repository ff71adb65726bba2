package jsonlines

import (
	"github.com/edgespool/edgespool/agent/record"
)

// AppendAlarmOrRecord is AppendRecord, but spells an alarm as the admin API does.
func (e *Encoder) AppendAlarmOrRecord(dst []byte, batch *record.Batch, i int) []byte {
	if alarm, ok := batch.Alarm(i); ok {
		// It fails for a year that JSON's times cannot hold.
		if text, err := alarm.MarshalJSON(); err == nil {
			return append(dst, text...)
		}
	}
	return e.AppendRecord(dst, batch, i)
}
