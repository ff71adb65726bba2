package setup

import (
	"regexp"
	"strings"

	"github.com/edgespool/edgespool/agent/decode/preset"
)

// A sign is a message that only one family sends. The group of its topic, if there is one, is the base topic.
type sign struct {
	preset         string
	topic, payload *regexp.Regexp
}

func newSign(name, topic, payload string) sign {
	return sign{name, regexp.MustCompile("^" + topic + "$"), regexp.MustCompile("(?s)" + payload)}
}

const (
	shellyNotice = `"method"\s*:\s*"Notify`
	esphomeState = `[^/]+/(?:sensor|binary_sensor|text_sensor|switch|number|select|light|cover|fan|lock|event)/[^/]+/state`
)

var shellySuffix = regexp.MustCompile(`/(events/rpc|online|status/[^/]+)$`)

// The first sign that fits a topic counts.
var signs = []sign{
	newSign("zigbee2mqtt", `(zigbee2mqtt)/.+`, ``),
	newSign("zigbee2mqtt", `(.+)/bridge/(?:info|devices)`, `"(?:coordinator|ieee_address)"`),
	newSign("shelly", `(shellies)/.+`, ``),
	newSign("shelly", `().+/events/rpc`, shellyNotice),
	newSign("shelly", `()(?:.+/)?shelly[^/]+/(?:online|status/\w+:\d+)`, ``),
	// Its retained state may be all that is heard of a device with a name of its own.
	newSign("shelly", `()[^/]+/online`, `^(?:true|false)$`),
	newSign("homeassistant", `(homeassistant|ha|hass|statestream)/\w+/\w+/state`, ``),
	newSign("homeassistant", `(.+)/\w+/\w+/(?:last_updated|last_changed|friendly_name)`, ``),
	newSign("esphome", `(?:(.+)/)?`+esphomeState, ``),
	newSign("opendtu", `(.+)/(?:dtu/(?:uptime|hostname|rssi)|[0-9a-f]{12}/\d/yield(?:day|total))`, ``),
	newSign("opendtu", `(solar)/(?:[0-9a-f]{12}/(?:\d|status)/\w+|ac/yield\w+)`, ``),
	newSign("victron", `((?:.+/)?N)/[0-9a-f]{12}/\w+/\d+/.+`, `"value"`),
	newSign("rtl_433", `(rtl_433)/(?:[^/]+/)?events`, ``),
	newSign("rtl_433", `(.+)/events`, `"time"\s*:.*"model"\s*:`),
	newSign("ttn", `(.+)/[^/]+/devices/[^/]+/up`, `"end_device_ids"`),
	newSign("chirpstack", `(.+)/[^/]+/device/[^/]+/event/\w+`, `"deviceInfo"`),
	newSign("kepware", `(.+)`, `"values"\s*:\s*\[\s*\{\s*"id"\s*:.*"v"\s*:.*"q"\s*:`),
	newSign("neuron", `((?:.*/)?neuron)/.+`, `"group"\s*:`),
	newSign("teltonika", `(rut/[^/]+|.+)`, `"server_name"\s*:.*"data"\s*:|"data"\s*:.*"server_name"\s*:`),
	newSign("opcua_pubsub", `(opcua)/json/data/.+`, ``),
	newSign("opcua_pubsub", `(.+)/json/data/.+`, `"Payload"\s*:`),
}

// otherTopics are what a family sends or takes beside its readings, by what follows the start of its sender's topics.
// They get no route. Anything else there may be another device's.
var otherTopics = map[string]*regexp.Regexp{
	"chirpstack":    regexp.MustCompile(`^/[^/]+/device/`),
	"esphome":       regexp.MustCompile(`^/(debug|status)$`),
	"homeassistant": regexp.MustCompile(`^/\w+/\w+/\w+$`),
	"opcua_pubsub":  regexp.MustCompile(`^/(json|uadp)/`),
	"rtl_433":       regexp.MustCompile(`/(devices/|states$|availability$)`),
	"shelly":        regexp.MustCompile(`^/(rpc|command|status|debug|announce|online)\b`),
	"ttn":           regexp.MustCompile(`^/[^/]+/devices/`),
	"victron":       regexp.MustCompile(`^/[0-9a-f]{12}/`),
}

// recognise returns the preset for a message, and the start of all the topics of its sender.
func recognise(topic string, payload []byte) (r Route, home string, ok bool) {
	for _, s := range signs {
		match := s.topic.FindStringSubmatch(topic)
		if match == nil || !isLiteral(match[1]) || !s.payload.Match(payload) {
			continue
		}
		r, home = Route{Preset: s.preset, Topic: match[1]}, match[1]
		switch usual := preset.Get(s.preset).Base; {
		case s.preset == "shelly" && home != usual:
			home = shellySuffix.ReplaceAllString(topic, "")
		case s.preset == "esphome":
			device, _, _ := strings.Cut(strings.TrimPrefix(topic, home+"/"), "/")
			home = strings.TrimPrefix(home+"/"+device, "/")
		case s.preset == "teltonika" && strings.Contains(home, "/"):
			r.Topic = home[:strings.LastIndex(home, "/")] + "/{router}"
		}
		if r.Topic == preset.Get(s.preset).Base {
			r.Topic = ""
		}
		return r, home, true
	}
	return Route{}, "", false
}

// presetRoutes returns the topics of each preset that the samples call for, and whether a topic belongs to such a family.
func presetRoutes(samples Samples) (topicsOf map[Route][]string, belongs func(topic string) bool) {
	type heard struct {
		route       Route
		topic, home string
	}
	var all []heard
	homes := map[string]string{}
	for _, topic := range samples.topics() {
		if r, home, ok := recognise(topic, samples[topic][0]); ok {
			all = append(all, heard{r, topic, home})
			// Home Assistant's states look like ESPHome's, and only its other topics tell.
			if homes[home] == "" || r.Preset != "esphome" {
				homes[home] = r.Preset
			}
		}
	}
	topicsOf = map[Route][]string{}
	for _, h := range all {
		if h.route.Preset != "esphome" || homes[h.home] == "esphome" {
			topicsOf[h.route] = append(topicsOf[h.route], h.topic)
		}
	}
	return topicsOf, func(topic string) bool {
		for start := topic; ; start = start[:strings.LastIndex(start, "/")] {
			if other := otherTopics[homes[start]]; other != nil && other.MatchString(topic[len(start):]) {
				return true
			}
			if !strings.Contains(start, "/") {
				return topicsOf[Route{Preset: "victron"}] != nil && (start == "R" || start == "W")
			}
		}
	}
}
