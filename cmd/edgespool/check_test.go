package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/config"
)

func TestSparkplugRoutesThatCannotWorkArePointedOut(t *testing.T) {
	for topics, want := range map[string]string{
		"spbv1.0/#":                            "theirs start with spBv1.0/",
		"spBv1.0/+/DDATA/#":                    "no route takes the births",
		"spBv1.0/+/DDATA/# spBv1.0/+/NBIRTH/+": "no route takes the births",
		"spBv1.0/+/DDATA/# spBv1.0/+/NBIRTH/+ spBv1.0/+/DBIRTH/#": "",
		"spBv1.0/+/NDATA/# spBv1.0/#":                             "",
		"spBv1.0/{plant}/+/gw/#":                                  "",
		"#":                                                       "",
	} {
		source := "inputs: {in: {type: broker}}\nsinks: {out: {type: file, dir: out}}\nroutes:\n"
		for topic := range strings.FieldsSeq(topics) {
			source += fmt.Sprintf("  - {topic: %q, format: sparkplug}\n", topic)
		}
		cfg, err := config.Parse(source, "edgespool.yaml", catalog())
		if err != nil {
			t.Fatal(err)
		}
		if got := config.Faults(cfg.Warnings).Error(); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", topics, got, want)
		}
	}
}
