package iotdb

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/sink"
	"github.com/edgespool/edgespool/sinks/internal/respell"
)

func seriesOf(measurement string, pairs ...string) record.Series {
	var list []record.Tag
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, record.Tag{Key: pair[0], Value: pair[1]})
	}
	return record.NewSeries(measurement, list)
}

func box(site, gateway, device string, more ...string) record.Series {
	return seriesOf(edgeBox, append(more, "site", site, "gateway", gateway, "device", device)...)
}

func TestPaths(t *testing.T) {
	for _, c := range []struct {
		template string
		series   record.Series
		want     string
		altered  int
	}{
		{"", box("Station_HZ", "EB20240001", "BMS01"), "Station_HZ EB20240001_BMS01", 0},
		{"", box("s", "a", "b_c"), "s a_b_c", 0},
		{"", box("s", "a_b", "c"), "s a_b_c", 0},
		{"", box("s", "g", "d", "line", "2"), "s g_d", 0},
		{"root.plant.{gateway}_{device}", box("s", "a_b", "c", "line", "2"), "plant a_b_c site=s", 0},
		{"", box("Süd 2", "g", "d"), "S.C3.BCd.202 g_d", 1},
		{"", box("杭州-1", "g", "d"), "杭州-1 g_d", 0},
		{"", box("edgespool", "g", "d"), "edgespool. g_d", 1},
		{"", box("__system", "g", "d"), ".5F_system g_d", 1},
		{"", box("root", "g", "d"), ".25x72oot g_d", 2},
		{"", seriesOf("tasmota_sensor", "device", "plug", "source", "tasmota", "message_type", "sensor"), "edgespool tasmota_sensor plug", 0},
		{"", seriesOf("tasmota_sensor", "device", "plug", "source", "x"), "edgespool tasmota_sensor plug message_type=_ source=x", 0},
		{"", seriesOf("bms", "device", "DS18B20-1", "site", "north"), "edgespool bms DS18B20-1 site=north", 0},
		{"", seriesOf("point", "topic", "a/b"), "edgespool point _ topic=a/b", 0},
		{"", seriesOf("Time", "device", "a\nb"), "edgespool %x54ime a%x0Ab", 2},
		{"root.{site}.{gateway}.{device}.{point}", box("s", "a_b", "c"), "s a_b c", 0},
		{"root.plant.{device}", box("s", "g", "d"), "plant d gateway=g site=s", 0},
		{"root.plant.{device}", seriesOf("bms", "device", "d"), "plant d measurement=bms", 0},
		{"root.{database}.rack-{rack}.{measurement}", seriesOf("bms", "rack", "1"), "edgespool rack-1 bms", 0},
	} {
		m, err := newTree("edgespool", c.template, edgeBox, newOwners(sink.Env{}, nil))
		if err != nil {
			t.Fatal(err)
		}
		p := m.place(c.series)
		if got := strings.Join(splitPath(p.target)[1:], " "); got != c.want || p.altered != c.altered {
			t.Errorf("%q puts %v at %q with %d substitutions, want %q with %d", c.template, c.series, got, p.altered, c.want, c.altered)
		}
	}
}

func TestColumns(t *testing.T) {
	for field, want := range map[string]string{
		"power": "power", "Power": "power__1", "POWER": "power__u", "ENERGY_Power": "energy_power__7f",
		"YC_001": "yc_001", "yc_001": "yc_001__0", "time": "time__field", "Time": "time__1", "device": "device__field",
		"a__b": "a__b__0", "state__string": "state__string", "YC_001__int": "yc_001__int", "Power__bool": "power__1__bool",
		"line 2": "line 2", "温度": "温度",
	} {
		if got, _ := fieldColumn(field); got != want {
			t.Errorf("field %q has the column %q, want %q", field, got, want)
		}
	}
	for key, want := range map[string]string{"device": "device", "room": "room__tag", "Device": "device__1__tag"} {
		if got, _ := tagColumn(key); got != want {
			t.Errorf("tag %q has the column %q, want %q", key, got, want)
		}
	}
}

// Names are built from pieces that the substitutions use or produce, so that near misses are common.
var names = rapid.Custom(func(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{
		"a", "A", "_", "__", "-", "=", ".", "`", "%", "x5F", "%x5F", "%x0A", "%x0a", "\n", "\xff", "1", "u", "0", "k", "K", "\u212a", " ", ".20",
		"tag", "field", "__int", "second", "time", "%x74ime", "root", "measurement", "device", "site", "source", "tasmota", "edgespool", "yc_001", "YC_001",
		respell.Empty, respell.Unsigned, strings.Repeat("long", 15),
	}), 0, 3).Draw(t, "pieces"), "")
})

func claim[T comparable](t *rapid.T, owners map[string]T, spelling string, owner T) {
	if other, taken := owners[spelling]; taken && other != owner {
		t.Fatalf("%v and %v share %q", other, owner, spelling)
	}
	owners[spelling] = owner
}

func TestNoTwoThingsShareAPath(t *testing.T) {
	keys := rapid.OneOf(rapid.SampledFrom([]string{"site", "gateway", "device", "source"}), names)
	measurements := rapid.OneOf(rapid.SampledFrom([]string{edgeBox, "tasmota_state"}), names)
	for _, template := range []string{"", "root.plant.{device}", "root.plant.{gateway}_{device}", "root.{site}-{gateway}_x.{measurement}_{device}"} {
		m, _ := newTree("edgespool", template, edgeBox, newOwners(sink.Env{}, nil))
		owners := map[string]string{}
		rapid.Check(t, func(t *rapid.T) {
			for range 50 {
				var pairs []string
				for range rapid.IntRange(0, 4).Draw(t, "tags") {
					pairs = append(pairs, keys.Draw(t, "key"), names.Draw(t, "value"))
				}
				series, field := seriesOf(measurements.Draw(t, "measurement"), pairs...), names.Draw(t, "field")
				device := m.place(series).target
				column, _ := m.column(field)
				claim(t, owners, device, series.String())
				claim(t, owners, device+"."+quote("`", column), series.String()+field)
				levels := splitPath(device)
				if len(levels[1]) > maxDatabaseName || strings.Contains(column, "=") || slices.ContainsFunc(append(levels[1:], column), reserved) {
					t.Fatalf("the server refuses %s.%s", device, column)
				}
			}
		})
	}
}

func TestNoTwoNamesShareAColumn(t *testing.T) {
	owners := map[string]string{"time": "the time"}
	rapid.Check(t, func(t *rapid.T) {
		for range 200 {
			name := names.Draw(t, "name")
			field, _ := fieldColumn(name)
			tag, _ := tagColumn(name)
			claim(t, owners, strings.ToLower(field), "field "+name)
			claim(t, owners, strings.ToLower(field+respell.Unsigned), "digits of "+name)
			claim(t, owners, strings.ToLower(tag), "tag "+name)
		}
	})
}

func FuzzTemplate(f *testing.F) {
	f.Add("root.{site}.{gateway}_{device}.{point}", "a_b")
	f.Add("root.x{database}.{device}-{device}", "")
	f.Fuzz(func(t *testing.T, template, name string) {
		if m, err := newTree("db", template, edgeBox, newOwners(sink.Env{}, nil)); err == nil && m.place(box(name, "g", name)).target == m.place(box(name, "g", name+"_")).target {
			t.Errorf("two devices share a path under %q", template)
		}
	})
}

func TestValidateNamesTheKeyAndTheFix(t *testing.T) {
	for _, c := range []struct {
		change    func(*Options)
		key, want string
	}{
		{func(o *Options) { o.URL = nil }, "url", "at least one"},
		{func(o *Options) { o.URL = []string{"a:6667,b:6667"} }, "url", "iotdb://HOST:6667"},
		{func(o *Options) { o.URL = []string{"iotdb://root:hunter2@host"} }, "url", "username and password"},
		{func(o *Options) { o.URL = []string{"iotdb://root:hunter2/@host"} }, "url", "iotdb://HOST:6667"},
		{func(o *Options) { o.URL = []string{"iotdb://host/db"} }, "url", "database"},
		{func(o *Options) { o.URL = []string{"iotdb://host:70000"} }, "url", "65535"},
		{func(o *Options) { o.TLS.InsecureSkipVerify = true }, "tls", "iotdbs://"},
		{func(o *Options) { o.Database = "my db" }, "database", "letters"},
		{func(o *Options) { o.Timeout = 0 }, "timeout", "above zero"},
		{func(o *Options) { o.Model, o.Path = "table", "root.a.b" }, "path", "tree"},
		{func(o *Options) { o.Path = "plant.{device}" }, "path", "starts with root"},
		{func(o *Options) { o.Path = "root.{device}" }, "path", "a database and a device"},
		{func(o *Options) { o.Path = "root.a..b" }, "path", "cannot read"},
		{func(o *Options) { o.Path = "root.a.b." }, "path", "cannot read"},
		{func(o *Options) { o.Path = "root.a.{device" }, "path", "cannot read"},
		{func(o *Options) { o.Path = "root.a.{point}.{device}" }, "path", "last level"},
		{func(o *Options) { o.Path = "root.a.{gateway}{device}" }, "path", "put _ or -"},
	} {
		o := standInOptions("tree")
		c.change(o)
		fault, ok := errors.AsType[*option.Fault](o.Validate())
		if !ok || fault.Key != c.key || !strings.Contains(fault.Error(), c.want) || strings.Contains(fault.Error(), "hunter2") {
			t.Errorf("got %v, want a fault of %s that says %q", fault, c.key, c.want)
		}
	}
}
