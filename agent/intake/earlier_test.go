package intake_test

import (
	"fmt"
	"testing"

	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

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
