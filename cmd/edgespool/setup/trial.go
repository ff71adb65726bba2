package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/record"
)

// A trial decodes samples by routes, which it loads as the agent would load them from the file.
type trial struct {
	catalog config.Catalog
	samples Samples
}

// open returns nil if the routes are not valid.
func (t trial) open(routes []Route) *route.Router {
	plan := Plan{Routes: routes, Sink: "file", OutDir: "out"}
	c, err := config.Parse(plan.YAML(), "trial.yaml", t.catalog)
	if err != nil || len(routes) == 0 {
		return nil
	}
	router, _ := route.New(c.Routes, route.Env{})
	return router
}

func decode(router *route.Router, topic string, payload []byte, batch *record.Batch) route.Result {
	if batch.Reset(); router == nil {
		return route.Result{}
	}
	return router.Decode(config.MainName, &format.Message{Topic: topic, Payload: payload, Received: time.Now().UnixNano()}, batch)
}

// An outcome is what routes make of the samples.
type outcome struct {
	// taken has the topics that a route takes, and faults says what is wrong with some of them.
	taken  map[string]bool
	faults map[string]string
}

const (
	isCommand = "it carries commands"
	isRefused = "the general route would refuse it"
	isMerged  = "the general route would merge it with another topic"
	isRetyped = "the general route would give a field two types"
)

func (t trial) run(routes []Route) outcome {
	type place struct{ series, field string }
	o := outcome{map[string]bool{}, map[string]string{}}
	router, batch := t.open(routes), new(record.Batch)
	owners, kinds := map[place]string{}, map[place]record.Kind{}
	for _, topic := range t.samples.topics() {
		for _, payload := range t.samples[topic] {
			result := decode(router, topic, payload, batch)
			if !result.Routed {
				continue
			}
			taker := router.Match(config.MainName, topic, payload)
			if taker != nil && taker.Format == "tasmota" && result.Records == 0 && result.Err == nil && !isTasmotaNotice(lastLevel(topic)) {
				continue // The format passes over another device's topic, which the user has to be told.
			}
			o.taken[topic] = true
			switch {
			case taker != nil && taker.Format == "sparkplug":
				continue // Its messages can be read only after a birth, which the agent will ask for.
			case result.Err != nil || result.Partial != nil:
				o.faults[topic] = isRefused
			case result.Records > 0 && carriesCommands(topic) && taker != nil && taker.Preset == "":
				o.faults[topic] = isCommand
			}
			for _, r := range batch.Records {
				for _, field := range r.Shape.Fields {
					at, column := place{string(r.Series), field.Name}, place{r.Series.Measurement(), field.Name}
					if owners[at] = cmp.Or(owners[at], topic); owners[at] != topic {
						o.faults[topic] = isMerged
					}
					if kind, known := kinds[column]; !known {
						kinds[column] = field.Kind
					} else if kind != field.Kind && isGeneral(taker) {
						o.faults[topic] = isRetyped
					}
				}
			}
		}
	}
	return o
}

// isGeneral reports whether a route has wildcards and a measurement that we chose. Elsewhere a field's second type
// comes from the device, and the sinks store it beside the first.
func isGeneral(r *route.Options) bool {
	return r != nil && r.Preset == "" && r.Measurement != "" && strings.ContainsAny(r.Topic, "+{")
}

// mend returns routes that neither refuse nor merge any sample. A topic that they fail on gets routes of its own,
// and where that does not help, the routes that take it are given up.
func (t trial) mend(routes []Route, decodes decoder) ([]Route, outcome) {
	mended := map[string]bool{}
	for {
		o := t.run(routes)
		if len(o.faults) == 0 {
			return routes, o
		}
		var added []Route
		var hopeless []string
		for _, topic := range t.samples.topics() {
			if cause := o.faults[topic]; cause == "" {
				continue
			} else if mended[topic] || !isLiteral(topic) || len(mended) >= maxOwnRoutes {
				hopeless = append(hopeless, topic)
			} else {
				mended[topic], added = true, append(added, t.ownRoutes(topic, cause, decodes)...)
				routes = slices.DeleteFunc(routes, func(r Route) bool { return r.Preset == "" && r.Topic == topic })
			}
		}
		if len(added) > 0 {
			routes = append(added, routes...)
			continue
		}
		// Each round has one route fewer, so this ends.
		culprit := slices.IndexFunc(routes, func(r Route) bool {
			router := t.open([]Route{r})
			return slices.ContainsFunc(t.samples[hopeless[0]], func(payload []byte) bool { return decode(router, hopeless[0], payload, new(record.Batch)).Routed })
		})
		routes = slices.Delete(routes, max(culprit, 0), max(culprit, 0)+1)
	}
}

// ownRoutes returns routes for one topic, with a measurement that no other has.
func (t trial) ownRoutes(topic, cause string, decodes decoder) []Route {
	has := map[string]bool{}
	for _, payload := range t.samples[topic] {
		has[plainFormat(topic, payload, decodes)] = true
	}
	object := Route{Topic: topic, Format: "json", Measurement: topic, TagKeys: deviceKeys(t.samples, []string{topic}), Note: cause}
	bare := Route{Topic: topic, Format: "value", Measurement: topic, Note: cause}
	switch {
	case cause == isCommand:
		return []Route{{Topic: topic, Format: route.Ignore, Note: cause}}
	case has["json"] && len(has) == 1:
		return []Route{object}
	case has["json"] && has["value"]:
		object.When = `{payload: ["{*", "[*"]}`
		return []Route{object, bare}
	case has["value"]:
		return []Route{bare}
	}
	return []Route{{Topic: topic, Format: route.Ignore, Note: fmt.Sprintf("no format could read %q", format.Excerpt(t.samples[topic][0]))}}
}
