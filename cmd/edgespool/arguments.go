package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// normaliseArgs rewrites the calls that other programs have taught people: help COMMAND, and -c FILE before the command.
func normaliseArgs(args []string) []string {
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

// negative matches a negative number, also with a unit. No flag starts with a digit.
var negative = regexp.MustCompile(`^-[.,]?[0-9]`)

// withNegativeNumbers rewrites a call so that the parser takes no negative number for a flag. As a flag's value it is
// joined to the flag. As an argument it goes behind --, with the arguments that follow it.
func withNegativeNumbers(command *kong.Node, args []string) []string {
	var front, behind []string
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			return slices.Concat(front, []string{"--"}, behind, args[i+1:])
		case i+1 < len(args) && takesValue(command, arg):
			if i++; !negative.MatchString(args[i]) {
				front = append(front, arg, args[i])
			} else if strings.HasPrefix(arg, "--") {
				front = append(front, arg+"="+args[i])
			} else {
				front = append(front, arg+args[i])
			}
		case negative.MatchString(arg), behind != nil && (arg == "-" || !strings.HasPrefix(arg, "-")):
			behind = append(behind, arg)
		default:
			front = append(front, arg)
			if at := slices.IndexFunc(command.Children, func(child *kong.Node) bool { return child.Name == arg }); at >= 0 {
				command = command.Children[at]
			}
		}
	}
	if behind == nil {
		return front
	}
	return slices.Concat(front, []string{"--"}, behind)
}

func takesValue(command *kong.Node, arg string) bool {
	return slices.ContainsFunc(slices.Concat(command.AllFlags(false)...), func(flag *kong.Flag) bool {
		return !flag.IsBool() && !flag.IsCounter() && (arg == "--"+flag.Name || flag.Short != 0 && arg == "-"+string(flag.Short))
	})
}

// filters are the flags that select by one name.
var filters = []string{"device", "point", "measurement", "gateway", "topic", "sink", "reason"}

// refuseRepeatedFilters fails where the parser would keep only the last of two names, and so do half of what is meant.
func refuseRepeatedFilters(call *kong.Context) error {
	given := map[string]bool{}
	for _, step := range call.Path {
		if flag := step.Flag; flag != nil && !flag.IsSlice() && slices.Contains(filters, flag.Name) {
			if given[flag.Name] {
				return fmt.Errorf("--%s can be given only once; run the command for each, or leave the flag out", flag.Name)
			}
			given[flag.Name] = true
		}
	}
	return nil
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
