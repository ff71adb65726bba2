package main

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/edgespool/edgespool/agent/config"
)

var compiledSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(config.Schema(catalog())))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(schemaName, document); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaName)
})

func validateBySchema(t *testing.T, source string) error {
	t.Helper()
	schema, err := compiledSchema()
	if err != nil {
		t.Fatal(err)
	}
	// Only our loader takes a bare ${NAME} between braces.
	source = regexp.MustCompile(`([:\[,] *)\$\{[^}]*\}( *[,}\]])`).ReplaceAllString(source, `$1"$${NAME}"$2`)
	text, err := yaml.YAMLToJSON([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return schema.Validate(document)
}

func TestTheSchemaHasEverySection(t *testing.T) {
	schema, err := compiledSchema()
	if err != nil {
		t.Fatal(err)
	}
	if got := slices.Sorted(maps.Keys(schema.Properties)); !slices.Equal(got, slices.Sorted(slices.Values(config.Sections))) {
		t.Errorf("config.Schema describes %v, and the loader reads %v", got, config.Sections)
	}
}

func TestTheSchemaObjectsToWhatTheLoaderWould(t *testing.T) {
	const valid = `{inputs: {a: {type: mqtt, url_file: f}}, routes: [{topic: a, format: json}], sinks: {b: {type: influxdb, version: 3, url: u, order: oldest_first}}}`
	if err := validateBySchema(t, valid); err != nil {
		t.Fatal(err)
	}
	for old, wrong := range map[string]string{
		"type: mqtt": "type: mqt", "url_file: f": "username: f", "format: json": "format: json, aliases: {}", "topic: a, ": "",
		"version: 3": "version: 4", "url: u": "url: u, dir: out", "order: oldest_first": "tls: {cacert: f}", "inputs:": "log: {level: loud}, inputs:",
	} {
		if validateBySchema(t, strings.Replace(valid, old, wrong, 1)) == nil {
			t.Errorf("it takes %q for %q", wrong, old)
		}
	}
}
