package mqtt

import (
	"errors"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
)

// Options are the keys of an mqtt sink.
type Options struct {
	option.BrokerOptions `yaml:",inline"`
	ClientID             string          `yaml:"client_id" help:"The sink's name at the broker; by default a random one."`
	Topic                string          `yaml:"topic" help:"The topic of a data record, in which {measurement} and {TAG} are filled in."`
	AlarmTopic           string          `yaml:"alarm_topic" help:"The topic of an alarm or alert."`
	PointTopic           string          `yaml:"point_topic" help:"The topic of an EdgeBox alarm point."`
	Retain               bool            `yaml:"retain" help:"Whether the broker keeps each topic's last message for new subscribers."`
	Pack                 option.Size     `yaml:"pack" help:"Puts data records of one topic into messages of up to this size, each a JSON array. A larger record goes alone. By default a message is one record."`
	MaxRate              int             `yaml:"max_rate" help:"Most messages a second, for a broker with a quota; by default no limit. At most 16 messages and 64 kB then wait for their acknowledgements."`
	Timeout              option.Duration `yaml:"timeout" help:"How long the broker may take to answer."`
}

// NewOptions returns the defaults.
func NewOptions() sink.Options {
	return &Options{
		BrokerOptions: option.DefaultBrokerOptions(), Timeout: option.Duration(30 * time.Second),
		Topic: "edgespool/data/{measurement}", AlarmTopic: "edgespool/alarm/{alarm_name}", PointTopic: "alarm/{site}.{gateway}",
	}
}

// Roles implements sink.Options.
func (*Options) Roles() sink.Roles { return sink.Roles{} }

// Validate implements sink.Options.
func (o *Options) Validate() error {
	_, err := o.Parse()
	_, topicFaults := o.topics()
	faults := option.Faults{err, topicFaults, option.CheckTimeout(o.Timeout)}
	faults.Refuse(!option.IsMQTTText(o.ClientID), "client_id", option.MQTTTextRule)
	faults.Refuse(o.Pack != 0 && (o.Pack < 256 || o.Pack > 1<<20), "pack", "must be a size from 256B to 1MiB, such as 32KiB")
	faults.Refuse(o.MaxRate < 0, "max_rate", "must not be negative")
	return errors.Join(faults...)
}
