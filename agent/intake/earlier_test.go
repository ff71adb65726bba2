package intake_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

// useFormula gives the topic listed/{device} the computed field r.
func (r *rig) useFormula(text string) {
	routes := []route.Options{
		{Topic: "listed/{device}", Format: "json", TimeField: []string{"ts"}, Compute: map[string]string{"r": text}, Decoder: json.NewOptions()},
	}
	r.must(r.intake.SetRoutes(routes))
	r.intake.SetPoints(route.PointCatalog(routes))
}

func TestAnInputAmidAReloadMeetsNoValueOfTheOldScale(t *testing.T) {
	for _, restart := range []bool{false, true} {
		r := newAlarmRig(t)
		scaled := func(scale float64) *points.List {
			const list = "address,point,name,scale,formula\n1,v,,%v\n2,w\n,,used,,v - previous(v)\n,,both,,w * last(v)\n,,total,,(previous(total) ?? 0) + w"
			return r.list(fmt.Sprintf(list, scale), points.Dialect{Input: "in"})
		}
		old, next := scaled(1), scaled(0.001)
		catalog := points.Catalog{{Use: old.Use(), Input: "in", Owns: func(record.Series) bool { return true }}}
		send := func(list *points.List, field string, v float64) string {
			m := polled(0, v)
			m.Decoded.Points = list
			m.Decoded.Records.Records[0].Shape = new(record.Shapes).Intern([]record.Field{{Name: field, Kind: record.Float}})
			r.send(r.open("", false), m)
			rows := r.rows()
			return fmt.Sprint(rows[len(rows)-1].Fields)
		}
		r.intake.SetPoints(catalog)
		send(old, "v", 5000)
		send(old, "w", 1)
		if restart {
			r.restart()
			r.intake.SetPoints(catalog)
		}
		got := send(next, "w", 2) + send(next, "v", 6000) + send(next, "v", 8000) + send(next, "w", 3)
		if want := "map[total:3 w:2]map[v:6]map[used:2 v:8]map[both:24 total:6 w:3]"; got != want {
			t.Errorf("restart %v: got %s", restart, got)
		}
	}
}

func TestAnotherRouteWithTheOldScaleCausesNoFalseStep(t *testing.T) {
	r := newAlarmRig(t)
	use := func(scale float64) {
		const list = "point,name,scale,formula\nenergy,,%v\n,used,,energy - previous(energy)"
		routes := []route.Options{
			{Topic: "listed/{device}", Format: "json", List: r.list(fmt.Sprintf(list, scale), points.Dialect{}), Decoder: json.NewOptions()},
			{Topic: "other/{device}", Format: "json", List: r.list(fmt.Sprintf(list, 1), points.Dialect{}), Decoder: json.NewOptions()},
		}
		r.must(r.intake.SetRoutes(routes))
		r.intake.SetPoints(route.PointCatalog(routes))
	}
	use(1)
	r.sendListed(`{"energy":5000}`)
	use(0.001)
	if got := r.sendListed(`{"energy":6000}`); got["used"] != nil {
		t.Errorf("got %v", got)
	}
	if got := r.sendListed(`{"energy":8000}`); got["used"] != 2.0 {
		t.Errorf("got %v", got)
	}
}

func TestEarlierValuesFollowAStepOfTheClock(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour} {
		r := newAlarmRig(t)
		r.useFormula(`v * last(i, "5m")`)
		r.sendListed(`{"i":2}`)
		r.system.Step(step)
		if got := r.sendListed(`{"v":3}`); got["r"] != 6.0 {
			t.Errorf("after a step of %v: %v", step, got)
		}
		r.restart()
		r.useFormula(`v * last(i, "5m")`)
		if got := r.sendListed(`{"v":4}`); got["r"] != 8.0 {
			t.Errorf("after a step of %v and a restart: %v", step, got)
		}
		r.system.Pass(5 * time.Minute)
		if got := r.sendListed(`{"v":5}`); got["r"] != nil {
			t.Errorf("five minutes after a step of %v: %v", step, got)
		}
	}
}

func TestAStepOfTheClockLeavesADevicesOwnTimes(t *testing.T) {
	r := newAlarmRig(t)
	r.useFormula(`v * last(i, "5m")`)
	r.sendListed(fmt.Sprintf(`{"ts":%d,"i":2}`, noon))
	r.system.Step(time.Hour)
	if got := r.sendListed(fmt.Sprintf(`{"ts":%d,"v":3}`, noon+1e9)); got["r"] != 6.0 {
		t.Errorf("got %v", got)
	}
}

func TestAResendFromAClockThatIsAheadCountsOnce(t *testing.T) {
	for _, restart := range []bool{false, true} {
		r := newAlarmRig(t)
		now := time.Now()
		r.system.Step(now.Sub(time.Unix(0, noon)))
		const total = "(previous(r) ?? 0) + n"
		r.useFormula(total)
		// The batch begins in the past, and ends in the future.
		at := now.Unix() + 3600
		batch := input.Message{Topic: "listed/a", Payload: fmt.Appendf(nil, `[{"ts":%d,"n":1},{"ts":%d,"n":2},{"ts":%d,"n":4}]`, at-3660, at, at+1)}
		r.send(r.open("", false), batch)
		if restart {
			r.restart()
			r.useFormula(total)
		}
		r.send(r.open("", false), batch)
		if got := r.sendListed(fmt.Sprintf(`{"ts":%d,"n":8}`, at+2)); got["r"] != 15.0 {
			t.Errorf("restart %v: got %v", restart, got)
		}
		// The device's clock is put right.
		if got := r.sendListed(fmt.Sprintf(`{"ts":%d,"n":16}`, at-3601)); got["r"] != 31.0 {
			t.Errorf("restart %v: with the right time, got %v", restart, got)
		}
	}
}
