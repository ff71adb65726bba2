package selfcheck

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
)

// The names of the alerts.
const (
	inputDown           = "input_down"
	sinkDown            = "sink_down"
	spoolFilling        = "spool_filling"
	spoolFull           = "spool_full"
	damageFound         = "damage_found"
	recordsDropped      = "records_dropped"
	deadLettersGrowing  = "dead_letters_growing"
	deadLettersDropped  = "dead_letters_dropped"
	deviceSilent        = "device_silent"
	messagesLost        = "messages_lost"
	gatewaySilent       = "gateway_silent"
	needsAttention      = "needs_attention"
	certificateExpiring = "certificate_expiring"
	certificateExpired  = "certificate_expired"
)

var names = []string{
	inputDown, sinkDown, spoolFilling, spoolFull, damageFound, recordsDropped, deadLettersGrowing, deadLettersDropped, deviceSilent,
	messagesLost, gatewaySilent, needsAttention, certificateExpiring, certificateExpired,
}

// Options are the key `alerts`.
type Options struct {
	InputDownAfter option.Duration `yaml:"input_down_after" help:"How long an input must be down before an alert comes. It must also have failed to reconnect three times."`
	SinkDownAfter  option.Duration `yaml:"sink_down_after" help:"How long a sink must be down, or refuse all records, before an alert comes."`
	ClearAfter     option.Duration `yaml:"clear_after" help:"How long a trouble must be gone before its alert is cleared. It doubles, up to 15m, each time the alert comes back within half an hour."`
	SpoolPercent   int             `yaml:"spool_percent" help:"How many percent of the spool may fill with waiting records before an alert comes."`
	SpoolTimeLeft  option.Duration `yaml:"spool_time_left" help:"An earlier alert comes if the spool would be full within this time."`
	DeadLetters    int             `yaml:"dead_letters" help:"How many new dead letters, with no quiet hour between them, make an alert."`
	Mute           []string        `yaml:"mute" help:"Names of alerts that are never raised. rule_failing and too_many_alarms cannot be muted."`
}

// DefaultOptions returns the defaults.
func DefaultOptions() Options {
	return Options{
		InputDownAfter: option.Duration(30 * time.Second), SinkDownAfter: option.Duration(time.Minute), ClearAfter: option.Duration(30 * time.Second),
		SpoolPercent: 80, SpoolTimeLeft: option.Duration(12 * time.Hour), DeadLetters: 10,
	}
}

// Validate reports what is wrong as option.Faults.
func (o *Options) Validate() error {
	var faults option.Faults
	faults.Refuse(o.SpoolPercent < 1 || o.SpoolPercent > 100, "spool_percent", "must be from 1 to 100")
	faults.Refuse(o.DeadLetters < 1, "dead_letters", "must be at least 1; to have no such alert, list "+deadLettersGrowing+" under mute")
	for _, name := range o.Mute {
		faults.Refusef(!slices.Contains(names, strings.ToLower(name)), "mute", "%q is no alert; choose from %s", name, strings.Join(names, ", "))
	}
	return errors.Join(faults...)
}

func (o *Options) mutes(name string) bool {
	return slices.ContainsFunc(o.Mute, func(muted string) bool { return strings.EqualFold(muted, name) })
}
