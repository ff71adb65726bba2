package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/decode/preset"
)

type presetCommand struct {
	Name string `arg:"" optional:"" help:"The preset to print. Without one, all are listed."`
}

func (presetCommand) Help() string {
	return "A route {preset: NAME} stands for the routes that this prints. To change more than a few keys, copy them into your configuration."
}

func (k presetCommand) Run(c *console) error {
	if k.Name != "" {
		name := config.Chosen(k.Name, preset.Names())
		if name == "" {
			return misusef("there is no preset %q; choose from %s", k.Name, strings.Join(preset.Names(), ", "))
		}
		_, err := fmt.Fprint(c.out, preset.Get(name).Text)
		return err
	}
	table := newTable(c.out)
	fmt.Fprintln(table, "PRESET\tBASE TOPIC\tFOR")
	for _, name := range preset.Names() {
		p := preset.Get(name)
		fmt.Fprintf(table, "%s\t%s\t%s\n", name, cmp.Or(p.Base, "-"), p.Family)
	}
	return table.Flush()
}
