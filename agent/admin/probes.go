package admin

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	// stuckAfter is above the pauses of a worn SD card.
	stuckAfter = 30 * time.Second
	// pulseWait is below the second that probes usually wait.
	pulseWait = 400 * time.Millisecond
)

// A pulse has at most one call of Intake.Live under way, so that probes of a stuck agent do not pile up.
type pulse struct {
	mu       sync.Mutex
	asked    time.Time
	answered chan struct{} // Nil while no call is under way.
}

func (p *pulse) feel(live func()) (answered, stuck bool) {
	p.mu.Lock()
	if p.answered == nil {
		p.asked, p.answered = time.Now(), make(chan struct{})
		go func() {
			live()
			p.mu.Lock()
			defer p.mu.Unlock()
			close(p.answered)
			p.answered = nil
		}()
	}
	asked, done := p.asked, p.answered
	p.mu.Unlock()
	select {
	case <-done:
		return true, false
	case <-time.After(pulseWait):
		return false, time.Since(asked) >= stuckAfter
	}
}

var errStuck = fmt.Errorf("the disk or a decoder has not answered for %v", stuckAfter)

// unready says why a sender should go to another agent.
func (a *api) unready() error {
	answered, stuck := a.Monitor.pulse.feel(a.Intake.Live)
	switch {
	case stuck:
		return errStuck
	case !answered:
		return nil // A slow commit.
	case a.Intake.Stalled() != nil:
		return errors.New("the spool takes nothing")
	}
	for _, in := range a.Config.Inputs {
		if a.Intake.Port(in.Name).Problem() == nil {
			return nil
		}
	}
	return errors.New("no input is up")
}

func (a *api) stuck() error {
	if _, stuck := a.Monitor.pulse.feel(a.Intake.Live); stuck {
		return errStuck
	}
	return nil
}

func (a *api) serveLiveness(w http.ResponseWriter, _ *http.Request, _ role) {
	writeVerdict(w, a.stuck())
}

func (a *api) serveReadiness(w http.ResponseWriter, _ *http.Request, _ role) {
	writeVerdict(w, a.unready())
}

func writeVerdict(w http.ResponseWriter, fault error) {
	if fault != nil {
		http.Error(w, fault.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "ok")
}

// A component is a node of Spring Boot's health report.
type component struct {
	Status     string               `json:"status"`
	Components map[string]component `json:"components,omitempty"`
	Details    map[string]any       `json:"details,omitempty"`
	Groups     []string             `json:"groups,omitempty"`
}

const springUp, springDown, springOutOfService = "UP", "DOWN", "OUT_OF_SERVICE"

func upIf(well bool) string {
	if well {
		return springUp
	}
	return springDown
}

// serveActuator differs from Spring in one way: a component that is down does not take the top status with it.
func (a *api) serveActuator(w http.ResponseWriter, r *http.Request, caller role) {
	report := component{Status: springUp}
	switch r.PathValue("group") {
	case "":
		answered, stuck := a.Monitor.pulse.feel(a.Intake.Live)
		report.Status, report.Groups = upIf(!stuck), []string{"liveness", "readiness"}
		if answered && caller >= viewer {
			report.Components = components(new(a.report()))
		}
	case "liveness":
		report.Status = upIf(a.stuck() == nil)
	case "readiness":
		if a.unready() != nil {
			report.Status = springOutOfService
		}
	default:
		http.NotFound(w, r)
		return
	}
	if report.Status == springUp {
		writeJSON(w, http.StatusOK, report)
	} else {
		writeJSON(w, http.StatusServiceUnavailable, report)
	}
}

func components(s *Status) map[string]component {
	inputs, sinks := map[string]component{}, map[string]component{}
	presentInputs, presentSinks := s.present()
	for name, in := range presentInputs {
		inputs[name] = component{Status: upIf(in.State == up), Details: map[string]any{"type": in.Type, "error": in.Problem}}
	}
	for name, sink := range presentSinks {
		sinks[name] = component{Status: upIf(!sink.Late), Details: map[string]any{
			"type": sink.Type, "state": sink.State, "waiting": sink.Waiting, "backlogAgeSeconds": sink.BacklogAgeSeconds,
		}}
	}
	return map[string]component{
		"ping": {Status: springUp}, "inputs": composite(inputs), "sinks": composite(sinks),
		"diskSpace": {Status: upIf(s.Spool.Storing()), Details: map[string]any{
			"total": s.Spool.Cap, "free": max(s.Spool.Cap-s.Spool.Used(), 0), "threshold": s.Spool.Cap - s.Spool.Usable, "path": s.Spool.Dir, "exists": true,
		}},
	}
}

func composite(parts map[string]component) component {
	whole := component{Status: springUp, Components: parts}
	for _, part := range parts {
		if part.Status != springUp {
			whole.Status = springDown
		}
	}
	return whole
}
