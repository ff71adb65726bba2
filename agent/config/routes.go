package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input/topic"
)

// routes returns the routes that the items of the section stand for, valid or not.
func (l *loader) routes(section place) []route.Options {
	items := section.items()
	if len(items) == 0 && !l.isBlamed(section.key) && !l.mayLack(section.key) {
		l.fault(section, "at least one route is needed")
	}
	l.routePlaces = l.expandPresets(items)
	routes := make([]route.Options, len(l.routePlaces))
	for i, p := range l.routePlaces {
		if routes[i].Preset = p.preset; !l.Full() && l.isMapping(p.place) {
			done := l.track(fmt.Sprintf("route %d", i+1), p.place, renewRoute(i))
			l.fillRoute(p.place, &routes[i])
			done()
		}
	}
	return routes
}

func (l *loader) fillRoute(p place, r *route.Options) {
	name, decoder := pick(l, p, "format", l.catalog.Formats, l.catalog.LeftOut.Formats)
	if decoder != nil {
		l.fillStruct(p, slotsOf(r, decoder), presetKey)
		l.reportInvalid(p, decoder.Validate())
	} else {
		l.fillSlots(p, slotsOf(r))
	}
	r.Format, r.Decoder = name, decoder
	l.readList(p, r)
	l.reportInvalid(p, r.Validate())
}

// checkRouteInputs sees that the inputs which routes name exist, gives them their own spelling, and tells the routes their types and devices.
func (l *loader) checkRouteInputs(c *Config) {
	names := c.inputNames()
	types, owners := map[string]string{}, map[string]*topic.Owners{}
	for _, in := range c.Inputs {
		types[in.Name], owners[in.Name] = in.Type, in.Traits().Owners
	}
	for i, p := range l.routePlaces {
		c.Routes[i].InputTypes, c.Routes[i].Owners = types, owners
		inputs := p.field("inputs")
		if len(names) == 0 || l.isBlamed(inputs.key) || l.Full() {
			continue
		}
		c.Routes[i].Inputs = nil
		for _, item := range inputs.items() {
			if name, _ := l.expand(item.value.text); l.isBlank(item.value) || sameName(name, names) == "" && l.mayLack("inputs") {
				continue
			}
			if name, ok := l.chooseBy(sameName, item, "input", names); ok {
				c.Routes[i].Inputs = append(c.Routes[i].Inputs, name)
			}
		}
	}
}

func (c *Config) inputNames() []string {
	names := make([]string, len(c.Inputs))
	for i, in := range c.Inputs {
		names[i] = in.Name
	}
	return names
}

// findWarnings finds, in a valid configuration, the routes that earlier ones shadow or whose topic is doubtful, and the inputs that have no route.
func (l *loader) findWarnings(root place, c *Config) (warnings []Fault) {
	warn := func(p place, format string, args ...any) {
		warnings = append(warnings, l.at(p.line, p.key, fmt.Sprintf(format, args...)))
	}
	places := l.routePlaces
	filters, takesAll := make([]string, len(c.Routes)), make([]bool, len(c.Routes))
	routesOf := map[string][]int{}
	for i, r := range c.Routes {
		filter, _ := topic.Parse(r.Topic)
		filters[i], takesAll[i] = filter.Plain(), filter.Exact() && !r.Conditional()
		inputs := r.Inputs
		if len(inputs) == 0 {
			inputs = c.inputNames()
		}
		topics, shadow, reached := extremeTopics(filters[i]), 0, false
		for _, input := range inputs {
			earlier := routesOf[input]
			at := slices.IndexFunc(earlier, func(j int) bool {
				return takesAll[j] && topic.Match(filters[j], topics[0]) && topic.Match(filters[j], topics[1])
			})
			if at < 0 {
				reached, routesOf[input] = true, append(earlier, i)
			} else {
				shadow = earlier[at]
			}
		}
		if !reached && (r.Preset == "" || places[shadow].key != places[i].key) {
			warn(places[i].place, "no message reaches this route, since the one on %s takes them first; move it above that one", l.lineFrom(places[i].line, places[shadow].line))
		}
	}
	for i := range c.Routes {
		if doubt := checkFilter(c.Routes, filters, i); doubt != "" {
			warn(places[i].field("topic"), "%s", doubt)
		}
	}
	for _, in := range c.Inputs {
		if routesOf[in.Name] == nil && !in.Traits().NoRoutes {
			warn(root.field("inputs").field(in.Name), "no route applies to this input, so none of its messages is stored")
		}
	}
	warnOfDeadbands(root, c, warn)
	return warnings
}

// checkFilter says why the filter of route i, though valid, will hardly take what is meant.
func checkFilter(routes []route.Options, filters []string, i int) string {
	if strings.Contains(filters[i], "*") {
		return "a * in a topic is no wildcard; + stands for one level, and # for all the rest"
	}
	if routes[i].Decoder == nil || routes[i].Decoder.Capabilities().CheckFilter == nil {
		return ""
	}
	var ofFormat []string
	for j, r := range routes {
		if r.Format == routes[i].Format {
			ofFormat = append(ofFormat, filters[j])
		}
	}
	return routes[i].Decoder.Capabilities().CheckFilter(filters[i], ofFormat)
}

// extremeTopics returns a filter's shortest topic and a very long one, with a level that no filter can
// name for each wildcard. Another filter that takes both takes all that this one does.
func extremeTopics(filter string) [2]string {
	const unnamed = "\x00"
	stem, open := strings.CutSuffix(strings.ReplaceAll(filter, "+", unnamed), "#")
	if !open {
		return [2]string{stem, stem}
	}
	longest := stem + strings.Repeat(unnamed+"/", 100) + unnamed
	if stem == "" {
		return [2]string{unnamed, longest}
	}
	return [2]string{strings.TrimSuffix(stem, "/"), longest}
}
