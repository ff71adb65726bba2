package main

import (
	"bufio"
	"fmt"
	"strings"

	"github.com/alecthomas/kong"
)

// manualCommand writes the man page from the same declarations as the help.
type manualCommand struct{}

const manualEnd = `.SH FILES
.TP
.I /etc/edgespool/edgespool.yaml
The configuration.
.TP
.I /etc/edgespool/edgespool.env
Values for its variables, one NAME=value a line.
.TP
.I /var/lib/edgespool
The spool. It may hold the only copy of undelivered records.
.TP
.I /usr/share/doc/edgespool/docs
The whole manual.
.SH EXIT STATUS
0 for success, 1 for a failure, 2 for a wrong call or configuration.
`

func (manualCommand) Run(c *console, call *kong.Context) error {
	// The \& keeps a line that starts with a full stop or a quote from being a request.
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, `"`, `\(dq`, "'", `\(aq`, "\n\n", "\n.PP\n\\&", "\n", "\n\\&").Replace
	page := bufio.NewWriter(c.out)
	fmt.Fprintf(page, ".TH EDGESPOOL 1 \"\" \"edgespool %s\"\n.SH NAME\nedgespool \\- store\\-and\\-forward agent for device messages\n", escape(buildVersion()))
	fmt.Fprintf(page, ".SH SYNOPSIS\n.B edgespool\n.I command\n.RI [ flags ]\n.SH DESCRIPTION\n\\&%s\n.SH COMMANDS\n", escape(call.Model.Help))
	for _, command := range visibleCommands(call.Model.Node) {
		if !command.Leaf() {
			continue
		}
		fmt.Fprintf(page, ".SS \"%s\"\n\\&%s\n", escape(command.Summary()), escape(strings.TrimSpace(command.Help+" "+command.Detail)))
		for _, argument := range command.Positional {
			fmt.Fprintf(page, ".TP\n.I \"%s\"\n\\&%s\n", escape(argument.Summary()), escape(argument.Help))
		}
		for _, flag := range visibleFlags(command) {
			if flag != call.Model.HelpFlag {
				fmt.Fprintf(page, ".TP\n.B \"%s\"\n\\&%s\n", escape(flag.String()), escape(flag.Help))
			}
		}
	}
	fmt.Fprint(page, manualEnd)
	return page.Flush()
}
