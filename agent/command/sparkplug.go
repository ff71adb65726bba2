package command

import (
	"math"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/format/sparkplug/spb"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/record"
)

// sparkplugTopic gives a node's or a device's topic for a verb without its N or D.
func sparkplugTopic(address, verb string) string {
	group, rest, _ := strings.Cut(address, "/")
	if strings.Contains(rest, "/") {
		return spb.Namespace + "/" + group + "/D" + verb + "/" + rest
	}
	return spb.Namespace + "/" + group + "/N" + verb + "/" + rest
}

// sparkplugExchange waits for the device to report the metric, with the same value if it is to be confirmed.
// Sparkplug has no read, so for a nil value it asks the node to repeat its births.
func sparkplugExchange(address, metric, kind string, value any, confirmed bool) exchange {
	to := input.Publication{Topic: sparkplugTopic(address, "CMD"), Payload: sparkplugPayload(metric, kind, value)}
	if value == nil {
		node := strings.Join(strings.Split(address, "/")[:2], "/")
		to = input.Publication{Topic: sparkplugTopic(node, "CMD"), Payload: sparkplugPayload("Node Control/Rebirth", "boolean", true)}
	}
	data, birth := sparkplugTopic(address, "DATA"), sparkplugTopic(address, "BIRTH")
	return exchange{to, func(m *input.Message, batch *record.Batch, first int) *answer {
		if m.Topic != data && m.Topic != birth {
			return nil
		}
		for i := batch.Len() - 1; i >= first; i-- {
			for j, field := range batch.Records[i].Shape.Fields {
				if field.Name != metric {
					continue
				}
				if got := plain(batch.Any(batch.Values(i)[j])); !confirmed || sameValue(got, value, kind) {
					return &answer{text: got}
				}
			}
		}
		return nil
	}}
}

func sameValue(reported string, written any, kind string) bool {
	value, err := parseValue(reported, kind)
	if err == nil && kind == "float" {
		return float32(value.(float64)) == float32(written.(float64))
	}
	return err == nil && value == written
}

func sparkplugPayload(name, kind string, value any) []byte {
	t := valueTypes[kind]
	metric := spb.Message(nil).Data(spb.MetricName, []byte(name)).Number(spb.MetricDatatype, uint64(t.number))
	integer := func(bits uint64) spb.Message {
		if t.bits == 64 {
			return metric.Value(spb.MetricValue, spb.LongValue, bits)
		}
		return metric.Value(spb.MetricValue, spb.IntValue, uint64(uint32(bits)))
	}
	switch v := value.(type) {
	case bool:
		var bit uint64
		if v {
			bit = 1
		}
		metric = metric.Value(spb.MetricValue, spb.BooleanValue, bit)
	case int64:
		metric = integer(uint64(v))
	case uint64:
		metric = integer(v)
	case float64:
		if t.bits == 32 {
			metric = metric.Value(spb.MetricValue, spb.FloatValue, uint64(math.Float32bits(float32(v))))
		} else {
			metric = metric.Value(spb.MetricValue, spb.DoubleValue, math.Float64bits(v))
		}
	case string:
		metric = metric.Data(spb.MetricValue+int(spb.StringValue), []byte(v))
	}
	return spb.Message(nil).Number(spb.PayloadTimestamp, uint64(time.Now().UnixMilli())).Data(spb.PayloadMetrics, metric)
}
