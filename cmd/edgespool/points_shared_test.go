package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/config"
)

func TestEachRowOfASharedListHasOneReader(t *testing.T) {
	const (
		header = "input,device,point,address,name,formula\n"
		polled = "a,m1,,40001,v\nb,m2,,40001,v\nb,m2,,,w,2 * v\nplc,oven,,i=1,t\n"
		rack   = ",rack,YC_001,,v\n"
	)
	for list, want := range map[string]string{
		header + polled + rack:                       "[a: m1 v b: m2 v b: m2 w plc: oven t routes: rack v]",
		header + polled + rack + "pcl,oven,,i=2,u\n": `site.csv:7: input: "pcl" is no modbus or opcua input that has this list`,
		header + polled + ",m1,,40002,u\n":           "site.csv:6: point: the row needs a point or a formula; if it has an address, name its input",
		header + polled[len("a,m1,,40001,v\n"):]:     "if the list has a column input, write a there",
		"point,address\n,40001\n,i=1\nYC_001":        "site.csv:3: address: row 2 has a Modbus address and row 3 an OPC UA node; add a column input",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "site.csv"), []byte(list), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Parse(`
inputs:
  a: {type: modbus, url: "tcp://127.0.0.1:1", points: site.csv}
  b: {type: modbus, url: "tcp://127.0.0.1:2", points: site.csv}
  plc: {type: opcua, url: "opc.tcp://127.0.0.1:3", security: none, points: site.csv}
  in: {type: broker}
routes: [{topic: edgeData/+, format: edgebox, points: site.csv}]
sinks: {out: {type: file, dir: out}}
`, filepath.Join(dir, "edgespool.yaml"), catalog())
		got := fmt.Sprint(err)
		if err == nil {
			var rows []string
			for _, list := range cfg.Points.Lists() {
				for _, row := range list.Rows {
					rows = append(rows, fmt.Sprintf("%s: %s %s", list.Share(), row.Device, row.Name))
				}
			}
			slices.Sort(rows)
			got = fmt.Sprint(rows)
		}
		if !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s\ngives %s\nwant  %s", list, got, want)
		}
	}
}
