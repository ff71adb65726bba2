//go:build !slim

package main

import "testing"

func TestTheCommittedSchemaIsCurrent(t *testing.T) {
	const path = "configs/" + schemaName
	if _, printed, _ := call("", "schema"); readAll(t, ".json", path)[path] != printed {
		t.Errorf("%s is out of date; run make schema", path)
	}
}
