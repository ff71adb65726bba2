package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCommand) Help() string {
	return "The packages install these scripts. Otherwise, in bash: source <(edgespool completion bash)"
}

func (k completionCommand) Run(c *console, call *kong.Context) error {
	write := map[string]func([]*kong.Node) string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[k.Shell]
	_, err := io.WriteString(c.out, write(visibleCommands(call.Model.Node)))
	return err
}

// visibleCommands lists a command and all below it.
func visibleCommands(node *kong.Node) []*kong.Node {
	all := []*kong.Node{node}
	for _, child := range visibleChildren(node) {
		all = append(all, visibleCommands(child)...)
	}
	return all
}

func visibleChildren(node *kong.Node) []*kong.Node {
	return slices.DeleteFunc(slices.Clone(node.Children), func(child *kong.Node) bool { return child.Hidden })
}

func visibleFlags(node *kong.Node) []*kong.Flag { return slices.Concat(node.AllFlags(true)...) }

// wordCases writes the arms of a shell's case statement that give each command's words and flags.
func wordCases(commands []*kong.Node) string {
	var arms strings.Builder
	for _, command := range commands {
		var next, flags []string
		for _, child := range visibleChildren(command) {
			next = append(next, child.Name)
		}
		for _, argument := range command.Positional {
			if argument.Enum != "" {
				next = append(next, argument.EnumSlice()...)
			}
		}
		for _, flag := range visibleFlags(command) {
			flags = append(flags, "--"+flag.Name)
		}
		fmt.Fprintf(&arms, "\t\t'%s') next='%s' flags='%s' ;;\n", command.FullPath(), strings.Join(next, " "), strings.Join(flags, " "))
	}
	return arms.String()
}

func bashCompletion(commands []*kong.Node) string {
	return `_edgespool() {
	local typed= word next flags
	for word in edgespool "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		case $typed$word in
` + wordCases(commands) + `		*) continue ;;
		esac
		typed="$typed$word "
	done
	[[ $2 == -* ]] && next=$flags
	COMPREPLY=($(compgen -W "$next" -- "$2"))
}
complete -o default -F _edgespool edgespool
`
}

func zshCompletion(commands []*kong.Node) string {
	return `#compdef edgespool
_edgespool() {
	local typed= word next flags
	for word in edgespool ${words[2,CURRENT-1]}; do
		case $typed$word in
` + wordCases(commands) + `		*) continue ;;
		esac
		typed="$typed$word "
	done
	[[ $PREFIX == -* ]] && next=$flags
	compadd -- ${=next} || _files
}
if [[ $funcstack[1] == _edgespool ]]; then _edgespool; else compdef _edgespool edgespool; fi
`
}

func fishCompletion(commands []*kong.Node) string {
	var script strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace
	for _, command := range commands {
		conditions, children := []string{}, []string{}
		for word := range strings.FieldsSeq(command.Path()) {
			conditions = append(conditions, "__fish_seen_subcommand_from "+word)
		}
		within := strings.Join(conditions, "; and ")
		for _, child := range command.Children {
			children = append(children, child.Name)
		}
		choosing := strings.Join(append(conditions, "not __fish_seen_subcommand_from "+strings.Join(children, " ")), "; and ")
		for _, child := range visibleChildren(command) {
			fmt.Fprintf(&script, "complete -c edgespool -f -n '%s' -a %s -d '%s'\n", choosing, child.Name, quote(child.Help))
		}
		if command.Leaf() {
			for _, flag := range visibleFlags(command) {
				fmt.Fprintf(&script, "complete -c edgespool -n '%s' -l %s -d '%s'\n", within, flag.Name, quote(flag.Help))
			}
		}
	}
	return script.String()
}
