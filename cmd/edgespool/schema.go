package main

import "github.com/edgespool/edgespool/agent/config"

const schemaName = "edgespool.schema.json"

type schemaCommand struct{}

func (schemaCommand) Run(c *console) error {
	_, err := c.out.Write(config.Schema(catalog()))
	return err
}
