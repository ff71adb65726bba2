//go:build !slim

package main

import (
	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/format/script"
)

// withLargeParts adds what the tag slim leaves out.
func withLargeParts(c config.Catalog) config.Catalog {
	c.Formats["script"] = script.NewOptions
	return c
}
