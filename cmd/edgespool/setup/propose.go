package setup

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/route"
	filters "github.com/edgespool/edgespool/agent/input/topic"
	"github.com/edgespool/edgespool/agent/record"
)

// maxRoutes keeps the file short. The routes with the most topics stay.
const maxRoutes = 30

// maxOwnRoutes bounds the topics that get routes of their own, because a general one fails on them.
const maxOwnRoutes = 100

// chatter are the first levels of commands, replies and discovery, which hold no readings.
var chatter = []string{"cmnd", "stat", "tasmota", "homeassistant", "STATE"}

// A family is the topics that share a first level and a depth, which are mostly those of one sort of device.
type family struct {
	first string
	depth int
}

// commandLevels mark the topics by which devices are told something, or are announced.
var commandLevels = []string{"set", "get", "cmd", "command", "config"}

func carriesCommands(topic string) bool { return slices.Contains(commandLevels, lastLevel(topic)) }

func lastLevel(topic string) string { return topic[strings.LastIndex(topic, "/")+1:] }

// Propose returns routes for the samples, and the topics that none of them takes. It has tried the routes on the
// samples: none refuses a message that could be read, or merges the readings of two topics.
func Propose(samples Samples, catalog config.Catalog) (routes []Route, unknown []string) {
	decodes := formatTrial(catalog.Formats)
	t := trial{catalog, withoutDamaged(samples, decodes)}
	topicsOf, belongs := presetRoutes(t.samples)
	presets := slices.SortedFunc(maps.Keys(topicsOf), func(a, b Route) int { return cmp.Or(cmp.Compare(a.Preset, b.Preset), cmp.Compare(a.Topic, b.Topic)) })
	presets = presets[:min(len(presets), maxRoutes)]
	for i, r := range presets {
		presets[i].Note = heardOn(topicsOf[r])
	}
	rest, taken := maps.Clone(t.samples), t.run(presets).taken
	maps.DeleteFunc(rest, func(topic string, _ [][]byte) bool { return taken[topic] || belongs(topic) })

	routes, o := t.mend(append(presets, plainRoutes(rest, catalog.Formats, decodes)...), decodes)
	return routes, slices.DeleteFunc(samples.topics(), func(topic string) bool { return o.taken[topic] || belongs(topic) })
}

// withoutDamaged leaves out the payloads that are to be dead letters: broken JSON, and what nothing can read on a topic
// that has better ones. To ignore their topics would cost the readings that follow.
func withoutDamaged(samples Samples, decodes decoder) Samples {
	sound := maps.Clone(samples)
	for topic, payloads := range samples {
		kept := slices.DeleteFunc(slices.Clone(payloads), func(payload []byte) bool { return plainFormat(topic, payload, decodes) == "" })
		if len(kept) > 0 {
			sound[topic] = kept
		} else if text := bytes.TrimSpace(format.TrimText(payloads[0])); bytes.HasPrefix(text, []byte("{")) && !json.Valid(text) {
			delete(sound, topic)
		}
	}
	return sound
}

func heardOn(topics []string) string {
	note := fmt.Sprintf("heard on %q", format.Excerpt(topics[0]))
	if len(topics) > 1 {
		note += " and " + strconv.Itoa(len(topics)-1) + " more"
	}
	return note
}

// plainRoutes proposes routes by the formats alone. Devices that were silent are allowed for: a route names only the
// first level, and the last where formats are mixed.
func plainRoutes(samples Samples, formats map[string]func() format.Options, decodes decoder) []Route {
	topicsOf, families := map[Route][]string{}, map[family]map[string]string{}
	for _, topic := range samples.topics() {
		if r, ok := knownRoute(strings.Split(topic, "/"), samples[topic][0], formats, decodes); ok {
			topicsOf[r] = append(topicsOf[r], topic)
		}
	}
	known := slices.Collect(maps.Keys(topicsOf))
	for topic, payloads := range samples {
		if slices.ContainsFunc(known, func(r Route) bool { return filters.Match(r.Topic, topic) }) {
			continue // That route would take it first.
		}
		levels, name := strings.Split(topic, "/"), plainFormat(topic, payloads[0], decodes)
		if name == "" || slices.Contains(chatter, levels[0]) || carriesCommands(topic) || !isLiteral(levels[0]) {
			continue
		}
		f := family{levels[0], len(levels)}
		if families[f] == nil {
			families[f] = map[string]string{}
		}
		families[f][topic] = name
	}
	for f, formatOf := range families {
		f.addRoutes(formatOf, topicsOf)
	}

	routes := slices.SortedFunc(maps.Keys(topicsOf), func(a, b Route) int {
		return cmp.Or(cmp.Compare(len(topicsOf[b]), len(topicsOf[a])), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Format, b.Format))
	})
	routes = routes[:min(len(routes), maxRoutes)]
	slices.SortStableFunc(routes, func(a, b Route) int { return cmp.Compare(breadth(a), breadth(b)) })
	for i, r := range routes {
		if routes[i].Note = heardOn(topicsOf[r]); r.Format == "json" {
			routes[i].TagKeys = deviceKeys(samples, topicsOf[r])
		}
	}
	return routes
}

// breadth orders routes so that none takes the topics of a later one.
func breadth(r Route) int {
	switch {
	case r.Format != "json" && r.Format != "value" && r.Format != "kairosdb":
		return 0
	case !strings.HasSuffix(r.Topic, "+") && !strings.HasSuffix(r.Topic, "}"):
		return 1
	}
	return 2
}

// isLiteral reports whether a level can stand for itself in a route.
func isLiteral(level string) bool {
	return !strings.ContainsAny(level, "{}+#") && !strings.ContainsFunc(level, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar })
}

// knownRoute recognises the formats that fix their topics.
func knownRoute(levels []string, payload []byte, formats map[string]func() format.Options, decodes decoder) (Route, bool) {
	topic, prefix := strings.Join(levels, "/"), slices.Index(levels, "tele")
	switch {
	case levels[0] == "spBv1.0" && formats["sparkplug"] != nil:
		return Route{Topic: "spBv1.0/#", Format: "sparkplug"}, true
	case levels[0] == "edgeData" && len(levels) == 2 && decodes("edgebox", topic, payload):
		return Route{Topic: "edgeData/+", Format: "edgebox"}, true
	case prefix >= 0 && (decodes("tasmota", topic, payload) || isTasmotaNotice(levels[len(levels)-1])):
		return Route{Topic: strings.Repeat("+/", prefix) + "tele/#", Format: "tasmota"}, true
	}
	return Route{}, false
}

func isTasmotaNotice(level string) bool { return level == "RESULT" || strings.HasPrefix(level, "INFO") }

// plainFormat tells by the payload alone. Text that starts like JSON is never a bare value.
func plainFormat(topic string, payload []byte, decodes decoder) string {
	const longestValue = 100
	text := bytes.TrimSpace(format.TrimBOM(payload))
	switch structured := len(text) > 0 && (text[0] == '{' || text[0] == '['); {
	case structured && bytes.Contains(text, []byte(`"datapoints"`)) && decodes("kairosdb", topic, payload):
		return "kairosdb"
	case structured && decodes("json", topic, payload):
		return "json"
	case !structured && len(text) <= longestValue && !bytes.ContainsFunc(text, unicode.IsControl) && decodes("value", topic, payload):
		return "value"
	}
	return ""
}

// addRoutes gives the family's commonest format a general route, and any other a route for its last level.
func (f family) addRoutes(formatOf map[string]string, topicsOf map[Route][]string) {
	counts, formatsOfLast := map[string]int{}, map[string]string{}
	for topic, name := range formatOf {
		counts[name]++
		if other := formatsOfLast[lastLevel(topic)]; other != "" && other != name {
			name = "mixed"
		}
		formatsOfLast[lastLevel(topic)] = name
	}
	commonest := slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
	for _, topic := range slices.Sorted(maps.Keys(formatOf)) {
		r := Route{Topic: f.first + strings.Repeat("/+", f.depth-1), Format: formatOf[topic], Measurement: f.first}
		switch {
		case r.Format == commonest && f.depth == 2:
			r.Topic = f.first + "/{device}"
		case r.Format == commonest:
		case !isLiteral(topic):
			continue
		case formatsOfLast[lastLevel(topic)] == r.Format:
			r.Topic = strings.TrimSuffix(r.Topic, "+") + lastLevel(topic)
		default:
			r.Topic = topic
		}
		if r.Format == "kairosdb" {
			r.Measurement = ""
		}
		topicsOf[r] = append(topicsOf[r], topic)
	}
}

// A decoder reports whether a format makes records of a message.
type decoder func(name, topic string, payload []byte) bool

func formatTrial(formats map[string]func() format.Options) decoder {
	routers, batch := map[string]*route.Router{}, new(record.Batch)
	return func(name, topic string, payload []byte) bool {
		if routers[name] == nil && formats[name] != nil {
			routers[name], _ = route.New([]route.Options{{Topic: "#", Format: name, Decoder: formats[name]()}}, route.Env{})
		}
		batch.Reset()
		message := &format.Message{Topic: topic, Payload: payload, Received: time.Now().UnixNano()}
		return routers[name] != nil && routers[name].Decode("", message, batch).Records > 0
	}
}
