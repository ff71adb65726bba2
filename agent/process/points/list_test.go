package points_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/process"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record/recordtest"
)

func parse(text string) (*points.List, error) {
	table, err := points.ParseTable("p.csv", []byte(text))
	if err != nil {
		return nil, err
	}
	list, err := points.Parse(table, points.Dialect{})
	if err == nil {
		_, err = points.NewUse(list, points.Keys{})
	}
	return list, err
}

func mustParse(t testing.TB, text string) *points.List {
	t.Helper()
	list, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestAListReadsAsSpreadsheetsSaveIt(t *testing.T) {
	const clean = "device,point,name,scale,unit,deadband,max\nrack 1,YC_001,电压,0.1,°C,0.5%,1500.5\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.NewReplacer(",", "\t", "\n", "\r\n").Replace(clean))
	for name, tc := range map[string]struct {
		text string
		line int
	}{
		"clean":                {clean, 2},
		"Excel's CSV UTF-8":    {"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), 2},
		"Excel's Unicode text": {utf16, 2},
		"an old Mac":           {strings.ReplaceAll(clean, "\n", "\r"), 2},
		"a German Excel":       {"sep=;\nDevice;POINT;Name;Scale;Unit;Dead band;Max\nrack 1;YC_001;电压;0,1;°C;0,5\u00a0%;1.500,5\n", 2},
		"a title and gaps":     {"Points of the site, north;;\n;;;\n\n" + strings.ReplaceAll(strings.ReplaceAll(clean, "\n", ",,\n,,,\n"), ",", ";"), 6},
		"quotes and spaces":    {"device, point ,name,scale,unit,deadband,max\n\"rack 1\",\u00a0YC_001\u00a0, \"电压\",\"0,1\",°C,\"0,5%\",\"1\u00a0500,5\"\n", 2},
		"notes of two lines":   {"notes,device,point,name,scale (x),units,deadband,max\n\"a\nb\",Racks\n3\" pipe,rack 1,YC_001,电压,1E-01,°C,0.50%,1500.5,checked\n", 3},
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "p.csv")
			if err := os.WriteFile(file, []byte(tc.text), 0o600); err != nil {
				t.Fatal(err)
			}
			list, err := points.Read(option.Path(file), points.Dialect{})
			if err != nil || len(list.Rows) != 1 {
				t.Fatalf("%+v: %v", list, err)
			}
			r := list.Rows[0]
			got := fmt.Sprintln(r.Line, r.Device, r.Point, r.Name, *r.Scale, r.Unit, *r.Deadband, *r.Max)
			if want := fmt.Sprintln(tc.line, "rack 1 YC_001 电压 0.1 °C {0.5 true} 1500.5"); got != want {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestNumbersAreReadAsTheirListWritesThem(t *testing.T) {
	for cells, want := range map[string]float64{
		"0,5;1,500": 1.5, "0.5;1.500": 1.5, "-1.000,5;1.500": 1500, "-1,000.5;1,500": 1500, "-;1,000,000": 1e6, ";１．５": 1.5, "-9;\u22122;3.0": -2,
	} {
		if got := *mustParse(t, "point;min;max;bits\na;"+cells).Rows[0].Max; got != want {
			t.Errorf("%s gives %v", cells, got)
		}
	}
}

func TestAFaultNamesItsRowAndColumn(t *testing.T) {
	for text, want := range map[string]string{
		"point,name\na,\xb5\xe7\xd1\xb9":          `p.csv:2: the file is not UTF-8, but perhaps GBK or Windows-1252; save it as "CSV UTF-8"`,
		"PK\x03\x04":                              "p.csv: this is a workbook",
		"point\n" + strings.Repeat("a\n", 50_001): "p.csv:50002: a list has at most 50000 rows",
		"a,b\n1,2":                                         "p.csv: no header was found",
		"point,scael\na,2":                                 "p.csv:1: scael: did you mean scale?",
		"point,scale,Scale\na,2,3":                         "p.csv:1: scale: two columns",
		"point,note\na,\"open\nb,x\n":                      "p.csv:2: a cell starts with a quote",
		"point;max\na;1.500":                               `p.csv:2: max: "1.500" can be read in two ways`,
		"point;max\na;1,500":                               `p.csv:2: max: "1,500" can be read in two ways`,
		"point;min;max\na;0,5;1.500":                       `p.csv:2: max: "1.500" can be read in two ways`,
		"point,scale\na,1,5":                               "p.csv:2: scale: the row is longer than the header",
		"point,scale\n\na,#REF!":                           `p.csv:3: scale: "#REF!" is not a number`,
		"point,scale\na,0":                                 "p.csv:2: scale: must not be 0",
		"point,type\na,real":                               `p.csv:2: type: "real" is not a type`,
		"point,name,bits\na,b,04-Jul":                      `p.csv:2: bits: "04-Jul" is no bit or range`,
		"point,name,bits\na,b,64":                          "p.csv:2: bits: bits count from 0",
		"point,min,max\na,2,1":                             "p.csv:2: min: is above max",
		"point,deadband\na,-1":                             "p.csv:2: deadband: must not be negative",
		"point,name\n,b":                                   "p.csv:2: point: the row needs a point",
		"point,name\na*,b":                                 "p.csv:2: name: the name needs a *",
		"point,name\na,edgespool_x":                        "p.csv:2: name: names that start with",
		"address,name\n40001,a":                            "p.csv:2: address: only an input that polls",
		"point,scale\na,1\na,2":                            "p.csv:3: point: row 2 is for the same device and point",
		"point,name\na,x\nb,x":                             `p.csv:3: name: row 2 has the name "x" too`,
		"point,name\na,\nb,a":                              `p.csv:3: name: row 2 has the name "a" too`,
		"device,point,name\nr*,a,x\nr1,b,x":                `p.csv:3: name: row 2 gives this device the name "x" too`,
		"point,name,formula\na,,\n,c,a *":                  "p.csv:3: formula: the formula cannot be read",
		"point,name,formula\na,,\n,c,a * b":                `p.csv:3: formula: no row of the point list gives the name "b"`,
		"point,name,formula\na,b,\n,c,2 * a":               `p.csv:3: formula: "a" is stored as "b"`,
		"device,point,name,formula\nx,a,,\ny,,c,a+1":       `p.csv:3: formula: no row of the point list gives the name "a"`,
		"name,formula\nc,d+1\nd,last(c)":                   "p.csv:2: formula: the formula depends on itself: c needs d needs c",
		"point;name;scale;formula\na;;0,1\n;c;;max(a,0,5)": "p.csv:3: formula: a formula has decimal points",
	} {
		_, err := parse(text)
		if faults, ok := errors.AsType[option.FileFaults](err); !ok || len(faults) != 1 || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.80q\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestAWrittenListRunsNoFormulaAndReadsBackUnchanged(t *testing.T) {
	parts := []string{"=", "+", "-", "@", "'", `"`, ";", ",", "\t", "\n", " ", "# ", "0", "7", "e", "a", "温", "\u00a0"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var names [2]string
		for i := range names {
			for range 1 + random.IntN(5) {
				names[i] += parts[random.IntN(len(parts))]
			}
		}
		var file bytes.Buffer
		if err := points.Write(&file, [][]string{{"device", "point", "offset"}, {names[0], names[1], "-4"}}); err != nil {
			t.Fatal(err)
		}
		list, err := parse(file.String())
		if err != nil || len(list.Rows) != 1 || list.Rows[0].Device != names[0] || list.Rows[0].Point != names[1] || *list.Rows[0].Offset != -4 {
			t.Fatalf("%q became %q, which reads as %+v: %v", names, &file, list, err)
		}
		table, _ := points.ParseTable("", file.Bytes())
		for _, cell := range table.Lines[0].Cells[:2] {
			for part := range strings.FieldsFuncSeq(cell, func(r rune) bool { return strings.ContainsRune(";\t\n", r) }) {
				if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@") == 0 {
					t.Fatalf("a spreadsheet could run %q", cell)
				}
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add("device,point,name,type,scale,bits,formula,deadband\nr*,a*,b*,int,0.1,,,1%\n,w,f,,,3\n,,c,,,,b1*last(f)")
	f.Add("sep=;\r\ntitle\r\nPoint;Min\r\n\"a\";1,5")
	f.Fuzz(func(t *testing.T, text string) {
		list, err := parse(text)
		if _, named := errors.AsType[option.FileFaults](err); err != nil && !named {
			t.Fatal(err)
		} else if err != nil {
			return
		}
		use, _ := points.NewUse(list, points.Keys{})
		for _, row := range list.Rows {
			if row.Formula != "" || strings.Contains(row.Point, "*") {
				use.Remembers(row.Device, row.Name, 0)
			} else if own, parts := use.Device(row.Device).Take(row.Point, nil); own.Setting == nil && len(parts) == 0 {
				t.Fatalf("row %d does not match its own point", row.Line)
			}
		}
	})
}

func TestLikeDevicesShareTheirDefinitionsButKeepTheirRows(t *testing.T) {
	const a1, a2, b1, b2 = "\na,x,v,0.1,2%", "\na,y,w,0.1,1", "\nb,x,v,0.1,2%", "\nb,y,w,0.2,1"
	for _, rows := range []string{a1 + a2 + b1 + b2, a1 + b1 + a2 + b2, a1 + b2 + b1 + a2} {
		list := mustParse(t, "device,point,name,scale,deadband"+rows)
		a, b := list.Device("a"), list.Device("b")
		if a.Row("x").Definition != b.Row("x").Definition || a.Row("x").Device != "a" || b.Row("x").Device != "b" ||
			*a.Row("y").Scale != 0.1 || *b.Row("y").Scale != 0.2 {
			t.Errorf("the rows are mixed up in %s", rows)
		}
	}
}

func TestAQualityFollowsItsPointAndNeedsNoRow(t *testing.T) {
	table, _ := points.ParseTable("p.csv", []byte("point,name,scale\nS1,speed,2\nzone_*,,2\nair_quality,air,"))
	list, err := points.Parse(table, points.Dialect{Input: "plc"})
	if err != nil {
		t.Fatal(err)
	}
	b := process.Batch{Records: recordtest.Batch(recordtest.Row{Measurement: "opcua", Fields: map[string]any{
		"S1": 1.0, "S1_quality": "Uncertain", "zone_quality": "Bad", "air_quality": "fair",
	}})}
	convert.NewStage(convert.Rules{List: list.Use()}, func(cause error) { t.Error(cause) }).Process(&b)
	got := fmt.Sprint(recordtest.Rows(b.Records)[0].Fields, points.Usages([]*points.Use{list.Use()})[0].Unlisted)
	if want := "map[air:fair speed:2 speed_quality:Uncertain zone_quality:Bad] []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestATextInAMessageIsNoQualityForItsName(t *testing.T) {
	list, _ := parse("point,name\nair*,room*")
	use, err := points.NewUse(list, points.Keys{})
	if err != nil {
		t.Fatal(err)
	}
	b := process.Batch{Records: recordtest.Batch(recordtest.Row{Measurement: "m", Fields: map[string]any{"air_quality": "fair", "water_quality": "good"}})}
	convert.NewStage(convert.Rules{List: use}, func(cause error) { t.Error(cause) }).Process(&b)
	usage := points.Usages([]*points.Use{use})[0]
	got := fmt.Sprint(recordtest.Rows(b.Records)[0].Fields, usage.UnmatchedRows, usage.UnlistedPoints)
	if want := "map[room_quality:fair water_quality:good] 0 1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
