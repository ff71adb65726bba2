package main

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// usualOrder rewrites the calls that other programs have taught people: help COMMAND, and -c FILE before the command.
func usualOrder(args []string) []string {
	taken := 0
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return slices.Concat(args[1:], []string{"--help"})
	case len(args) > 2 && (args[0] == "-c" || args[0] == "--config"):
		taken = 2
	case strings.HasPrefix(args[0], "--config="):
		taken = 1
	}
	flag, rest := args[:taken], args[taken:]
	end := slices.Index(rest, "--")
	if end < 0 {
		end = len(rest)
	}
	return slices.Concat(rest[:end], flag, rest[end:])
}

// wrongCall adds to the parser's error where to go on: to the command that was called without its group, or to the help.
func wrongCall(app *kong.Application, args []string, err error) error {
	if !slices.ContainsFunc(app.Children, func(command *kong.Node) bool { return command.Name == args[0] }) {
		for _, command := range app.Leaves(true) {
			if command.Name == args[0] {
				return misusef("there is no command %s; did you mean %q?", args[0], command.Path())
			}
		}
	}
	return misusef("%w; see --help", err)
}
