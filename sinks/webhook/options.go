package webhook

import (
	"errors"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/notice"
	"github.com/edgespool/edgespool/sinks/internal/web"
)

// Options are the keys of a webhook sink.
type Options struct {
	Hook             web.HookOptions `yaml:",inline"`
	Shape            string          `yaml:"shape" enum:"json,telegram,slack,teams,ntfy" help:"What is posted: JSON for a program, or only the text for people, as that service wants it and no faster than it allows."`
	Chat             string          `yaml:"chat" help:"For telegram: the chat's id, or the @name of a channel."`
	web.LoginOptions `yaml:",inline"`
	Secret           option.Secret  `yaml:"secret" help:"A key with which each body is signed."`
	Readings         bool           `yaml:"readings" help:"Also post the samples that a rule records, and EdgeBox alarm points. By default only raised and cleared alarms are posted."`
	Notice           notice.Options `yaml:",inline"`
}

// NewOptions returns the defaults.
func NewOptions() sink.Options {
	return &Options{Hook: web.DefaultHookOptions(), Shape: forPrograms, Notice: notice.DefaultOptions(2 * time.Second)}
}

// Roles implements sink.Options.
func (*Options) Roles() sink.Roles { return sink.Roles{} }

// Validate implements sink.Options.
func (o *Options) Validate() error {
	_, err := o.Notice.Writer()
	faults := option.Faults{o.Hook.Validate(), o.Check(signatureHeader), err}
	faults.Refuse(o.Shape == "telegram" && strings.TrimSpace(o.Chat) == "", "chat", "is needed for the shape telegram")
	faults.Refuse(o.Shape != "telegram" && o.Chat != "", "chat", "is only for the shape telegram")
	faults.Refuse(o.Shape != forPrograms && o.Readings, "readings", "is only for the shape json")
	faults.Refuse(o.Shape != forPrograms && o.Secret != "", "secret", "is only for the shape json")
	return errors.Join(faults...)
}
