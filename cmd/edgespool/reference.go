package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/packaging/service"
)

// referenceCommand writes the pages of docs/reference from the declarations of the options and the command line.
type referenceCommand struct {
	Of string `arg:"" enum:"keys,commands" help:"keys or commands."`
}

func (r referenceCommand) Run(c *console, call *kong.Context) error {
	page := bufio.NewWriter(c.out)
	if r.Of == "keys" {
		writeKeys(page)
	} else {
		writeCommands(page, call.Model)
	}
	return page.Flush()
}

// markdown keeps a help text from being read as markup.
var markdown = strings.NewReplacer("|", `\|`, "*", `\*`, "<", "&lt;", "\n", " ").Replace

// A description is the same for a key that several parts share.
type description struct{ name, help string }

// leading are the types that come first in their sections, so that a shared key is described where most readers look.
var leading = []string{"mqtt input", "broker input", "http input", "json format", "influxdb sink", "webhook sink"}

func rank(part config.Part) int {
	if at := slices.Index(leading, part.Title); at >= 0 {
		return at
	}
	return len(leading)
}

func writeKeys(page *bufio.Writer) {
	page.WriteString("This page is generated from the options by `make schema`. Do not edit it.\n\n# Keys\n\n" +
		"These are all keys of [the configuration](../configuration.md). A dot stands for a level: `only.kind` is written `only: {kind: alarm}`.\n" +
		"Where the column Default is empty, the key is off unless its meaning names a default.\n" +
		"In place of a key that is marked as a secret, you can give the same key with `_file` at its end, and a file that holds the value.\n")
	describedIn := map[description]string{}
	for _, section := range config.Parts(catalog()) {
		fmt.Fprintf(page, "\n## %s\n\n%s\n", section.Title, section.Help)
		writeSettings(page, section, describedIn)
		slices.SortStableFunc(section.Types, func(a, b config.Part) int { return rank(a) - rank(b) })
		for _, part := range section.Types {
			fmt.Fprintf(page, "\n### %s\n", part.Title)
			if writeSettings(page, part, describedIn) == 0 {
				page.WriteString("\nIt has no keys of its own.\n")
			}
		}
	}
}

// writeSettings describes each key in the first part that has it, and later links to that part. It returns the number of keys.
func writeSettings(page *bufio.Writer, part config.Part, describedIn map[description]string) int {
	var owners []string
	shared, heading := map[string][]string{}, "\n| Key | Default | Meaning |\n| --- | --- | --- |\n"
	settings := part.Settings()
	for _, s := range settings {
		owner, known := describedIn[description{s.Name, s.Help}]
		if known {
			if shared[owner] == nil {
				owners = append(owners, owner)
			}
			shared[owner] = append(shared[owner], strings.TrimSuffix(fmt.Sprintf("`%s` (%s)", s.Path, defaultText(s)), " ()"))
			continue
		}
		describedIn[description{s.Name, s.Help}] = part.Title
		fmt.Fprintf(page, "%s| `%s` | %s | %s |\n", heading, s.Path, defaultText(s), meaning(s))
		heading = ""
	}
	for _, owner := range owners {
		fmt.Fprintf(page, "\nFurther keys, as under [%s](#%s): %s.\n", owner, strings.ReplaceAll(owner, " ", "-"), strings.Join(shared[owner], ", "))
	}
	return len(settings)
}

func defaultText(s config.Setting) string {
	switch {
	case s.Required:
		return "required"
	case s.Default == nil:
		return ""
	}
	text, _ := json.Marshal(s.Default) // The schema holds the same values.
	return "`" + strings.NewReplacer(`","`, ", ", `"`, "").Replace(string(text)) + "`"
}

func meaning(s config.Setting) string {
	text := markdown(s.Help)
	if s.Enum != nil {
		text += " One of `" + strings.Join(s.Enum, "`, `") + "`."
	}
	if s.IsSecret() {
		text += " A secret."
	}
	return text
}

func writeCommands(page *bufio.Writer, model *kong.Application) {
	page.WriteString("This page is generated from the command line by `make schema`. Do not edit it.\n\n# Commands\n\n" +
		"Unless its description says otherwise, a command exits with 0 for success, 1 for a failure, and 2 for a wrong call or configuration.\n")
	// The page must come out the same on every system.
	plain := func(help string) string {
		return markdown(strings.ReplaceAll(help, service.ConfigFile(), "the service's file"))
	}
	describedIn := map[description]string{}
	for _, command := range visibleCommands(model.Node) {
		if !command.Leaf() {
			continue
		}
		detail, example, _ := strings.Cut(command.Detail, "\n\n    ")
		fmt.Fprintf(page, "\n## %s\n\n`edgespool %s`\n\n%s\n", command.Path(), command.Summary(), plain(strings.TrimSpace(command.Help+" "+detail)))
		if example != "" {
			fmt.Fprintf(page, "\n```sh\n%s\n```\n", example)
		}
		var rows, shared []string
		for _, argument := range command.Positional {
			rows = append(rows, fmt.Sprintf("| `%s` | %s |\n", argument.Summary(), plain(argument.Help)))
		}
		for _, flag := range visibleFlags(command) {
			if owner, known := describedIn[description{flag.String(), flag.Help}]; known {
				shared = append(shared, fmt.Sprintf("[`--%s`](#%s)", flag.Name, strings.ReplaceAll(owner, " ", "-")))
			} else if flag != model.HelpFlag {
				describedIn[description{flag.String(), flag.Help}] = command.Path()
				rows = append(rows, fmt.Sprintf("| `%s` | %s |\n", strings.ReplaceAll(flag.String(), "|", `\|`), plain(flag.Help)))
			}
		}
		if rows != nil {
			page.WriteString("\n| Argument or flag | Meaning |\n| --- | --- |\n" + strings.Join(rows, ""))
		}
		if shared != nil {
			fmt.Fprintf(page, "\nShared flags: %s.\n", strings.Join(shared, ", "))
		}
	}
}
