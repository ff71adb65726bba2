package modbus

import (
	"errors"
	"fmt"
	"strings"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/modbus/line"
	"github.com/edgespool/edgespool/agent/input/modbus/register"
	"github.com/edgespool/edgespool/agent/input/modbus/sunspec"
)

// assess tells presence, health and the log what a poll has shown.
func (p *poller) assess(d *polled, r *round) {
	trouble, fruitless := d.trouble, d.fruitless
	if r.answered {
		if d.failures = 0; !d.online {
			p.env.Intake.Polled(d.name, d.shortest(), true)
		}
		if d.offline {
			d.discovery.next = r.began // It may have been replaced or updated.
		}
		d.online, d.offline = true, false
		// One lost reply is counted, but needs nobody's attention.
		fruitless, trouble = d.shortfall(func(s *span) bool { return s.refused || s.failures > 1 })
	} else {
		// Trying a port that does not open keeps no other unit waiting.
		if !errors.Is(r.silence, line.ErrNoPort) {
			d.failures++
			p.rest(d)
		}
		if d.silences >= offlineAfter || errors.Is(r.silence, line.ErrNoPort) && !d.online {
			if !d.offline {
				p.env.Intake.Polled(d.name, d.shortest(), false)
			}
			d.online, d.offline, trouble, fruitless = false, true, d.explainSilence(r.silence), true
		}
	}
	if r.silence != nil || trouble != nil && !d.offline {
		p.env.Intake.Count(failedPolls)
	}
	if errorText(trouble) == errorText(d.trouble) && fruitless == d.fruitless {
		return
	}
	if trouble == nil {
		p.env.Log.Info("the device gives all its values again", "device", d.name)
	} else {
		p.env.Log.Warn("polling a device fails", "device", d.name, "error", trouble)
	}
	d.trouble, d.fruitless = trouble, fruitless
	p.report()
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// report makes it a problem if no device gives values, and a warning if some are lacking.
func (p *poller) report() {
	const named = 5
	var (
		first  error
		others []string
	)
	down := true
	for _, d := range p.devices {
		switch down = down && d.fruitless; {
		case d.trouble == nil:
		case first == nil:
			first = fmt.Errorf("%s: %w", d.name, d.trouble)
		default:
			others = append(others, d.name)
		}
	}
	if len(others) > named {
		others = append(others[:named], fmt.Sprintf("%d more", len(others)-named))
	}
	if others != nil {
		first = fmt.Errorf("polls of %s fail, and of %w", strings.Join(others, ", "), first)
	}
	if down {
		p.env.Intake.Report(first)
		first = nil
	} else {
		p.env.Intake.Report(nil)
	}
	p.env.Warn(input.Unread, errorText(first))
}

// explainSilence names the likely cause of a request without an answer.
func (d *device) explainSilence(err error) error {
	var remedy string
	switch garbled := errors.Is(err, line.ErrGarbled); {
	case errors.Is(err, line.ErrNoPort) && d.endpoint.Serial():
		return err
	case errors.Is(err, line.ErrNoPort):
		return fmt.Errorf("%w; check the host and port in url, and that Modbus is turned on in the device", err)
	case errors.Is(err, line.ErrBroken) && !d.endpoint.Serial():
		remedy = "the device may take only one connection at a time, or another unit_id"
	case errors.Is(err, line.NoPath), errors.Is(err, line.NoTarget):
		remedy = "check unit_id, the unit's power, and the gateway's serial settings"
	case d.endpoint.Serial() && garbled:
		remedy = "check baud and parity, the line's termination, and that no two units have this number"
	case d.endpoint.Serial():
		remedy = "check unit_id, baud, parity, timeout, the unit's power, and whether the wires A and B are swapped"
	case d.endpoint.RTU():
		remedy = "check unit_id, timeout and the adapter's serial settings, or write tcp:// if the adapter converts to Modbus TCP"
	default:
		remedy = "check unit_id and timeout, or write rtu+tcp:// for an adapter that passes a serial line on unchanged"
	}
	return fmt.Errorf("unit %d at %s: %w; %s", *d.UnitID, d.endpoint.Address, err, remedy)
}

// shortfall tells why a device that answers does not give all its points, and whether it gives none.
// It heeds only the requests whose first span counts.
func (d *device) shortfall(counts func(*span) bool) (all bool, trouble error) {
	first, failing, total := d.failing(counts)
	switch {
	case errors.Is(d.discovery.fault, sunspec.ErrNotSunSpec):
		return failing == total, fmt.Errorf("%w; turn on SunSpec in the device, or check unit_id", d.discovery.fault)
	case d.discovery.fault != nil && d.models.Load() == nil:
		return failing == total, fmt.Errorf("cannot discover its SunSpec models: %w", d.discovery.fault)
	case total == 0 && d.models.Load() != nil:
		return true, errors.New("it has none of the SunSpec models that are asked for; check models")
	case first == nil:
		return false, nil
	}
	what := fmt.Sprintf("%s at %s", first.field, first.address.Describe())
	if failing > 1 {
		what = fmt.Sprintf("%d points, such as %s", failing, what)
	}
	return failing == total, fmt.Errorf("cannot read %s: %w; %s", what, first.span.fault, likelyCause(first.address, first.span.fault))
}

// failing returns the first point whose last request has failed, and counts those and all.
func (d *device) failing(counts func(*span) bool) (first *point, failing, total int) {
	for _, s := range d.schedules {
		total += len(s.points)
		lasting := false
		for _, q := range s.plan.requests() {
			lasting = lasting || q.spans[0].fault != nil && counts(q.spans[0])
		}
		for i := 0; lasting && i < len(s.points); i++ {
			if p := s.points[i]; p.span.fault != nil {
				if failing++; first == nil {
					first = p
				}
			}
		}
	}
	return first, failing, total
}

func otherTable(t register.Table) register.Table {
	return [...]register.Table{register.Coil: register.Discrete, register.Discrete: register.Coil, register.Holding: register.Input, register.Input: register.Holding}[t]
}

func likelyCause(at register.Address, err error) string {
	twin := register.Address{Table: otherTable(at.Table), Offset: at.Offset}
	switch {
	case errors.Is(err, line.NoSuchFunction):
		return fmt.Sprintf("the value may be at %v", twin)
	case line.BlamesAddresses(err) && at.Offset > 0:
		return fmt.Sprintf("the address may be off by one, since some manuals count from one, so try %v, or else %v", at.Plus(-1), twin)
	case line.BlamesAddresses(err):
		return fmt.Sprintf("the address may be off by one, so try %v, or else %v", at.Plus(1), twin)
	case line.Answered(err):
		return "look for this exception in the device's manual"
	}
	return "the device answers other requests, so raise timeout, or try a lower max_registers and max_gap: 0"
}
