package route

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/jsonscan"
	"github.com/edgespool/edgespool/agent/input/topic"
	"github.com/edgespool/edgespool/agent/internal/pattern"
)

// wholePayload is the key of a condition on the payload's text.
const wholePayload = "payload"

var errUnmet = errors.New("the payload meets the when and unless of no route of its topic; add a route for it, or one with format: ignore")

// A condition is one entry of when or unless.
type condition struct {
	// subject is the name of a level or a path in the payload. It is empty for the whole payload.
	subject  string
	patterns []string
	wanted   bool
}

// conditions are those of one route.
type conditions struct{ levels, payload []condition }

// Conditional reports whether the route may leave a message of its topic to a later one.
func (o *Options) Conditional() bool { return len(o.When)+len(o.Unless) > 0 }

func (c *conditions) add(key string, entries map[string][]string, filter *topic.Filter, faults *option.Faults) {
	for _, subject := range sortedKeys(entries) {
		next := condition{subject: strings.TrimPrefix(subject, "."), patterns: entries[subject], wanted: key == "when"}
		at, template := key+"."+subject, format.ParseTemplate(subject)
		switch {
		case len(next.patterns) == 0:
			faults.Addf(at, `needs a value; "*" stands for any`)
		case len(template) == 3 && template[0]+template[2] == "":
			if next.subject = template[1]; !filter.HasName(next.subject) {
				faults.Addf(at, "the topic has no level {%s}", next.subject)
			}
			c.levels = append(c.levels, next)
		case subject == wholePayload:
			next.subject = ""
			c.payload = append(c.payload, next)
		case len(template) > 1 || strings.HasPrefix(subject, "$.") || strings.Contains(subject, "[*]") || slices.Contains(strings.Split(next.subject, "."), ""):
			faults.Addf(at, "write keys with dots between them, as in data.kind; arrays need no step, and * takes every key")
		default:
			c.payload = append(c.payload, next)
		}
	}
}

// takesTopic reports whether the route is for this input and topic, whatever the payload.
func (r *route) takesTopic(input, topic string) bool {
	if !r.filter.Match(topic) || !r.options.appliesTo(input) {
		return false
	}
	for i := range r.conditions.levels {
		if c := &r.conditions.levels[i]; pattern.MatchAny(c.patterns, r.filter.Level(c.subject, topic)) != c.wanted {
			return false
		}
	}
	return true
}

// meets reports whether a payload meets the conditions. If not, fault says whether that may be because it is damaged.
// It changes no state but the worker's scratch.
func (r *Router) meets(w *worker, payload []byte) (met bool, fault error) {
	if w.unwrapper != nil {
		// Whoever has the turn for a large message must not wait for another route, so a lock bounds the memory instead.
		r.unwrapping.Lock()
		defer r.unwrapping.Unlock()
		if payload, fault = w.unwrap(&format.Message{}, payload); fault != nil {
			return false, fault
		}
	}
	conditions := w.route.conditions.payload
	var document []byte
	for i := range conditions {
		c, holds := &conditions[i], false
		if c.subject == "" {
			holds = pattern.MatchAny(c.patterns, pattern.View(bytes.TrimSpace(format.TrimText(payload))))
		} else {
			if document == nil {
				if document, fault = w.document(payload); fault != nil {
					return false, fault
				}
			}
			holds, fault = c.holdsIn(&w.scanner, document)
		}
		if holds != c.wanted {
			return false, fault
		}
	}
	if w.unwrapper != nil && len(payload) < format.LargePayload {
		w.unwrapped = payload
	}
	return true, nil
}

func (w *worker) document(payload []byte) (document []byte, err error) {
	if w.asJSON == nil {
		return payload, nil
	}
	defer w.survive(&err)
	return w.asJSON(payload)
}

// holdsIn reads only as far as it has to. Text that does not start as an object is not damaged, but of another kind.
func (c *condition) holdsIn(s *jsonscan.Scanner, document []byte) (holds bool, fault error) {
	s.Reset(document, nil)
	kind := s.Peek()
	holds = kind >= jsonscan.Array && c.search(s, c.subject)
	if fault = s.Abandon(); kind != jsonscan.Object {
		fault = nil
	}
	return holds, fault
}

// search reports whether a value at the rest of the path fits. If none does, it has consumed the value at the cursor.
func (c *condition) search(s *jsonscan.Scanner, path string) bool {
	switch kind := s.Peek(); {
	case path == "" && kind >= jsonscan.Array && slices.Contains(c.patterns, "*"):
		return true
	case kind == jsonscan.Array:
		for more := s.Enter(); more; more = s.NextItem() {
			if c.search(s, path) {
				return true
			}
		}
	case path == "" && kind != jsonscan.Object:
		v := s.Read()
		return v.Scalar() && pattern.MatchAny(c.patterns, pattern.View(v.Text))
	case path != "" && kind == jsonscan.Object:
		anyKey := path == "*" || strings.HasPrefix(path, "*.")
		for more := s.Enter(); more; more = s.NextMember() {
			rest, taken := jsonscan.CutKey(path, s.Key())
			if anyKey {
				rest, taken = strings.TrimPrefix(path[1:], "."), true
			}
			if !taken {
				s.Postpone()
			} else if c.search(s, rest) {
				return true
			}
		}
	default:
		s.Postpone()
	}
	return false
}
