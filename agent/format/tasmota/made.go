package tasmota

import "github.com/edgespool/edgespool/agent/record"

// Made implements format.Recognizer.
func (*decoder) Made(series record.Series) bool {
	_, ok := series.Tag("message_type")
	_, sourced := series.Tag("source")
	return ok && sourced
}
