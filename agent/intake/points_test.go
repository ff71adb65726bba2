package intake_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/edgespool/edgespool/agent/decode/format/json"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/intake"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/process/rules"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/store/deadletter"
)

func (r *rig) list(text string, dialect points.Dialect) *points.List {
	table, err := points.ParseTable("/etc/points.csv", []byte(text))
	r.must(err)
	list, err := points.Parse(table, dialect)
	r.must(err)
	return list
}

// useList does what a start or a reload does.
func (r *rig) useList(text string, declared ...rules.Rule) []route.Options {
	routes := []route.Options{
		{Topic: "listed/{device}", Format: "json", List: r.list(text, points.Dialect{}), Decoder: json.NewOptions()},
		{Topic: "plain/{device}", Format: "json", Decoder: json.NewOptions()},
	}
	r.must(r.intake.SetRoutes(routes))
	r.intake.SetPoints(route.PointCatalog(routes))
	r.intake.SetRules(declared)
	return routes
}

func (r *rig) sendListed(payload string) map[string]any {
	r.send(r.open("", false), input.Message{Topic: "listed/a", Payload: []byte(payload)})
	rows := r.rows()
	return rows[len(rows)-1].Fields
}

const powerList = "point,name,scale,formula\nv\ni,,%v\n,w,,last(v) * last(i)"

func TestALastValueCommitsWithItsRecordAndOutlastsReloadAndRestart(t *testing.T) {
	r := newAlarmRig(t)
	r.useList(fmt.Sprintf(powerList, 0.1))
	r.sendListed(`{"v":230,"i":10,"other":1}`)
	r.sendListed(`{"i":20}`)
	if keys := r.spool.StateKeys("last/"); len(keys) != 2 {
		t.Errorf("once the readings are acknowledged, the state has %q", keys)
	}
	r.useList(fmt.Sprintf(powerList, 0.1))
	if got := r.sendListed(`{"v":231}`); got["w"] != 462.0 {
		t.Errorf("after a reload: %v", got)
	}
	r.restart()
	r.useList(fmt.Sprintf(powerList, 0.1))
	if got := r.sendListed(`{"i":30}`); got["w"] != 693.0 {
		t.Errorf("after a restart: %v", got)
	}
	r.useList(fmt.Sprintf(powerList, 0.01))
	if got := r.sendListed(`{"v":232}`); got["w"] != nil || r.intake.Books()["in"].Events["formula_no_value"] != 1 {
		t.Errorf("a value of the old scale gives %v", got)
	}
	r.useList("point\nv")
	if r.sendListed(`{"v":1}`); len(r.spool.StateKeys("last/")) != 0 {
		t.Error("values stay that no formula wants")
	}
}

func TestAMessageAmidAReloadMeetsNoValueOfTheOldScale(t *testing.T) {
	const list = "point,name,scale,formula\nenergy,,%v\n,used,,energy - previous(energy)"
	r := newAlarmRig(t)
	routes := slices.Clone(r.useList(fmt.Sprintf(list, 1)))
	r.sendListed(`{"energy":5000}`)
	routes[0].List = r.list(fmt.Sprintf(list, 0.001), points.Dialect{})
	r.must(r.intake.SetRoutes(routes))
	if got := r.sendListed(`{"energy":6000}`); got["energy"] != 6.0 || got["used"] != nil {
		t.Errorf("got %v", got)
	}
	if got := r.sendListed(`{"energy":8000}`); got["used"] != 2.0 {
		t.Errorf("got %v", got)
	}
}

func TestAReplayUsesOnlyValuesOfItsOwnTimeAndChangesNone(t *testing.T) {
	r := newAlarmRig(t)
	routes := r.useList(fmt.Sprintf(powerList, 1))
	r.sendListed(`{"v":230,"i":2}`)
	r.sendListed(`{"v":231}`)
	for _, tc := range []struct {
		received int64
		fields   int
	}{{noon - 1e9, 1}, {noon + 5e8, 2}} {
		replayer, err := intake.NewReplayer(r.spool, r.intake, routes, r.options.Log)
		r.must(err)
		var batch record.Batch
		replayer.Decode(&deadletter.Message{Input: "in", Topic: "listed/a", Payload: []byte(`{"v":100}`), Received: tc.received}, &batch)
		if batch.Points() != tc.fields {
			t.Errorf("%d ns from noon: %d fields", tc.received-noon, batch.Points())
		}
	}
	if got := r.sendListed(`{"i":1}`); got["w"] != 231.0 {
		t.Errorf("got %v", got)
	}
}

func (r *rig) wantAlarms(want ...string) {
	r.Helper()
	var got []string
	batch, _ := r.alarms()
	for i := range batch.Records {
		a, _ := batch.Alarm(i)
		got = append(got, fmt.Sprint(a.State, " ", a.Name, " ", a.Field, " ", a.Value, a.Unit, " of ", *a.Max))
	}
	if !slices.Equal(got, want) {
		r.Errorf("alarms %q", got)
	}
}

func TestLimitsRaiseAlarmsThatOutlastAChangedList(t *testing.T) {
	const list = "device,point,name,unit,max,formula\na,x,,°C,%s\nb,x,,K,1\na,,v,V,,2 * x"
	r := newAlarmRig(t)
	r.useList(fmt.Sprintf(list, "5"), above(15)...)
	r.send(r.open("", false), input.Message{Topic: "plain/a", Payload: []byte(`{"x":99}`)})
	for _, x := range []string{"5", "6", "8"} {
		r.sendListed(`{"x":` + x + `}`)
	}
	r.restart()
	r.useList(fmt.Sprintf(list, "7.5"), above(15)...)
	for _, x := range []string{"9", "7", "7.6"} {
		r.sendListed(`{"x":` + x + `}`)
	}
	r.useList(fmt.Sprintf(list, ""), above(15)...)
	r.sendListed(`{"x":50}`)
	r.wantAlarms("raised points.csv x 6°C of 5", "raised high v 16V of 15", "cleared points.csv x 7°C of 7.5", "cleared high v 14V of 15",
		"raised points.csv x 7.6°C of 7.5", "raised high v 15.2V of 15", "cleared points.csv x <nil>°C of 7.5")
}

func TestAnInputsListAppliesAsARoutesDoes(t *testing.T) {
	r := newAlarmRig(t)
	list := r.list("device,address,point,name,scale,bits,unit,max,formula\nmeter,40001,v,volts,0.1,,V,250\nmeter,40001,v,odd,,0\nmeter,,,twice,,,,,2 * volts", points.Dialect{Input: "in"})
	r.intake.SetPoints(points.Catalog{{Use: list.Use(), Input: "in", Owns: func(s record.Series) bool { return s.Measurement() == "m" }}})
	r.intake.SetRules(nil)
	under := func(list *points.List, v float64) input.Message {
		m := polled(0, v)
		m.Decoded.Points = list
		return m
	}
	// During a reload, an input may have another list than the intake.
	next := r.list("address,point,name,scale\n40001,v,kv,0.001", points.Dialect{Input: "in"})
	r.send(r.open("", false), under(list, 2503), under(list, 0.5), under(next, 2000))
	rows := r.rows()
	if got := fmt.Sprint(rows[0].Fields, rows[1].Fields, rows[2].Fields); got != "map[odd:true twice:500.6 volts:250.3] map[odd__string:0.5 twice:0.1 volts:0.05] map[kv:2]" {
		t.Errorf("got %s", got)
	}
	r.wantAlarms("raised points.csv volts 250.3V of 250", "cleared points.csv volts 0.05V of 250")
	if usage := r.intake.PointLists(); len(usage) != 1 || usage[0].UnmatchedRows != 0 || r.intake.Books()["in"].Events["field_dropped"] != 1 {
		t.Errorf("%+v, %+v", usage, r.intake.Books()["in"])
	}
}
