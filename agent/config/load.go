package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/alarm/selfcheck"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/decode/route"
	"github.com/edgespool/edgespool/agent/process/presence"
)

// Sections are the keys at the top of a file.
var Sections = []string{"spool", "admin", "log", "presence", "inputs", "routes", "rules", "alerts", "sinks", "commands", "remote"}

// Load reads and checks the file at path, with the variables of its SecretsFile. Its error is a Faults.
func Load(path string, catalog Catalog) (*Config, error) {
	l, root, err := openFile(path, catalog)
	if err != nil {
		return nil, err
	}
	c, err := l.configWithKept(root)
	if err == nil {
		c.Warnings = append(c.Warnings, unusedVariables(path, root.value)...)
	}
	return c, err
}

// Parse is Load for a text that stands in for the file at path.
func Parse(source, path string, catalog Catalog) (*Config, error) {
	return ParseWithSecrets(source, path, nil, catalog)
}

// ParseWithSecrets is Parse with variables that stand in for the secrets file.
func ParseWithSecrets(source, path string, secrets map[string]string, catalog Catalog) (*Config, error) {
	l, root, err := open(source, path, catalog)
	if err != nil {
		return nil, err
	}
	l.secrets = secrets
	return l.configWithKept(root)
}

func (l *loader) config(root place) (*Config, error) {
	c := &Config{
		File:  filepath.Join(l.dir, filepath.Base(l.File)),
		Spool: l.spool(root.field("spool")),
		Log:   defaultLog, Presence: presence.DefaultOptions(), Alerts: selfcheck.DefaultOptions(),
	}
	done := l.track("admin", root.field("admin"), renewAdmin)
	c.Admin = l.admin(root.field("admin"))
	done()
	c.Inputs = l.inputs(root.field("inputs"))
	for _, in := range c.Inputs {
		if use := in.Traits().UseFolder; use != nil {
			use(string(c.Spool.Dir))
		}
	}
	if routes := root.field("routes"); len(routes.items()) > 0 || len(c.Inputs) == 0 || slices.ContainsFunc(c.Inputs, func(in Input) bool { return !in.Traits().NoRoutes }) {
		c.Routes = l.routes(routes)
	}
	c.Sinks = l.sinks(root.field("sinks"))
	l.fillStruct(root.field("log"), slotsOf(&c.Log))
	l.fillValid(root.field("presence"), &c.Presence)
	c.Rules = l.rules(root.field("rules"))
	l.fillValid(root.field("alerts"), &c.Alerts)
	l.checkRouteInputs(c)
	l.checkSharing(c)
	l.checkListOwners(c)
	c.Commands = l.commands(root.field("commands"), c)
	if err := l.Err(); err != nil || l.isSigning() {
		return nil, err
	}
	c.Points, c.Credentials = pointCatalog(c), l.credentials
	c.Warnings = l.findWarnings(root, c)
	return c, nil
}

// LoadRoutes reads only the routes of a file, and so needs none of its secrets.
func LoadRoutes(path string, catalog Catalog) ([]route.Options, error) {
	l, root, err := openFile(path, catalog)
	if err != nil {
		return nil, err
	}
	l, root = l.withKeptRoutes(root)
	routes := l.routes(root.field("routes"))
	return routes, l.Err()
}

func openFile(path string, catalog Catalog) (*loader, place, error) {
	source, err := readText(path)
	if err != nil {
		return nil, place{}, Faults{{File: path, Cause: fmt.Sprintf("cannot read the configuration: %v", err)}}
	}
	l, root, err := open(source, path, catalog)
	if err == nil {
		l.secretsFile = option.Path(SecretsFile(filepath.Join(l.dir, filepath.Base(path))))
		l.secrets, err = ReadSecrets(SecretsFile(path))
	}
	return l, root, err
}

// open parses a file and checks its top level. It fails only if nothing more can be checked.
func open(source, path string, catalog Catalog) (*loader, place, error) {
	l := &loader{report: newReport(path), catalog: catalog}
	var err error
	if l.dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		l.add(0, "", "cannot tell the file's folder: %v", err)
	}
	body := l.parseYAML(source)
	if body == nil && len(l.Faults) == 0 {
		l.add(0, "", "the file has no settings; edgespool init writes a first one")
	}
	if len(l.Faults) > 0 {
		return nil, place{}, l.Err()
	}
	b := builder{report: &l.report, anchors: map[string]*node{}}
	root := place{child: child{value: b.build(body)}}
	if b.weight > maxWeight || !l.isMapping(root) {
		return nil, place{}, l.Err()
	}
	// Keys that start with x- hold anchors, as in Compose files; $schema is for editors.
	checked := *root.value
	checked.children = nil
	for _, c := range root.value.children {
		if !strings.HasPrefix(c.name, "x-") && c.name != "$schema" {
			checked.children = append(checked.children, c)
		}
	}
	root.value = &checked
	l.refuseUnknown(root, Sections)
	return l, root, nil
}
