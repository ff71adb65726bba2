// Command edgespool takes device messages, makes each durable, and delivers the records to databases.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/term"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/cmd/edgespool/simulate"
	"github.com/edgespool/edgespool/packaging/service"
)

// commands lists the commands in the order of the help. Each has a Run method, which may ask for the *console.
type commands struct {
	Init    initCommand    `cmd:"" group:"Start" help:"Write a first configuration, from flags or a few questions."`
	Check   checkCommand   `cmd:"" group:"Start" help:"Check a configuration without starting anything."`
	Run     runCommand     `cmd:"" group:"Start" help:"Run the agent until it is stopped."`
	Reload  reloadCommand  `cmd:"" group:"Start" help:"Have the running agent read its configuration again."`
	Service serviceCommand `cmd:"" group:"Start" help:"Install and control the system service."`

	Status  statusCommand  `cmd:"" group:"Watch" help:"Show what has come in, what waits, and what is wrong."`
	Doctor  doctorCommand  `cmd:"" group:"Watch" help:"Check each broker, sink and certificate, the disk and the clock."`
	Devices devicesCommand `cmd:"" group:"Watch" help:"List the devices, whether they are online, and their latest values."`
	Query   queryCommand   `cmd:"" group:"Watch" help:"Show the latest values or their history. At a centre, also gateways, devices, alarms, events, owners or commands."`
	Alarms  alarmsCommand  `cmd:"" group:"Watch" help:"List the alarms and alerts that are raised."`
	Points  pointsCommand  `cmd:"" group:"Watch" help:"Write a first point list from the points that the agent has seen."`
	Health  healthCommand  `cmd:"" group:"Watch" help:"Exit with 0 if the agent is running and not stuck."`

	Dlq   dlqCommand   `cmd:"" group:"Recover" help:"See, replay or purge what could not be decoded or delivered."`
	Spool spoolCommand `cmd:"" group:"Recover" help:"Check the spool, or carry records out of it and into it."`

	Preset   presetCommand   `cmd:"" group:"Try" help:"List the presets for device families, or print the routes of one."`
	Decode   decodeCommand   `cmd:"" group:"Try" help:"Show the records that a message decodes to."`
	Modbus   modbusCommand   `cmd:"" group:"Try" help:"Read a Modbus device, to find its addresses, types and orders."`
	Opcua    opcuaCommand    `cmd:"" group:"Try" help:"Show an OPC UA server's certificate, list its variables, or read them."`
	Simulate simulateCommand `cmd:"" group:"Try" help:"Publish the messages of simulated devices to a broker."`
	Bench    benchCommand    `cmd:"" group:"Try" help:"Measure what this gateway and its disk can carry."`

	Token  tokenCommand  `cmd:"" group:"Fleet" help:"Make a gateway's token for a link, and print the lines for both ends."`
	Key    keyCommand    `cmd:"" group:"Fleet" help:"Make the key with which you sign configurations, and print its public half."`
	Sign   signCommand   `cmd:"" group:"Fleet" help:"Check and sign gateways' configurations, with the files that they name."`
	Assign assignCommand `cmd:"" group:"Fleet" help:"At the centre: hand a device to a gateway."`
	Send   sendCommand   `cmd:"" group:"Fleet" help:"At the centre: send a command to a device."`
	Retire retireCommand `cmd:"" group:"Fleet" help:"At the centre: stop expecting a gateway that is gone for good."`

	Schema     schemaCommand     `cmd:"" group:"Other" help:"Print the configuration's JSON Schema, for editors."`
	Completion completionCommand `cmd:"" group:"Other" help:"Print a shell's completion script."`
	Version    versionCommand    `cmd:"" group:"Other" help:"Print the version."`

	Manual    manualCommand    `cmd:"" hidden:"" help:"Print the manual page."`
	Reference referenceCommand `cmd:"" hidden:"" help:"Print the reference of keys or of commands, as Markdown."`

	VersionFlag kong.VersionFlag `name:"version" hidden:""`
}

// A console is where a command reads, prints its results, and logs.
type console struct {
	in       io.Reader
	out, log io.Writer
}

const (
	exitFailure = 1
	// exitMisuse is for a wrong call or configuration, which a second try cannot help.
	exitMisuse = 2
)

// A misuse is an error of the caller.
type misuse struct{ error }

func misusef(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }

func main() {
	os.Exit(execute(os.Args[1:], &console{in: os.Stdin, out: os.Stdout, log: os.Stderr}))
}

func newParser(c *console) *kong.Kong {
	return kong.Must(new(commands),
		kong.Name("edgespool"),
		kong.Description("Takes device messages, puts each on disk before acknowledging it, and delivers the records to databases whenever the link allows."),
		kong.Writers(c.out, c.log),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}),
		kong.Vars{"version": versionLine(), "formats": formatNames(), "kinds": simulate.KindNames(), "system_config": service.ConfigFile()},
	)
}

func execute(args []string, c *console) int {
	args = normaliseArgs(args)
	parser := newParser(c)
	call, err := parser.Parse(withNegativeNumbers(parser.Model.Node, args))
	if err == nil {
		err = refuseRepeatedFilters(call)
	}
	if err != nil {
		return report(c, wrongCall(parser.Model, args, err))
	}
	return report(c, call.Run(c))
}

// report prints a command's error and returns the exit status.
func report(c *console, err error) int {
	if err == nil {
		return 0
	}
	if faults, ok := errors.AsType[config.Faults](err); ok {
		// Each line starts with file and line, as editors expect.
		fmt.Fprintln(c.log, faults)
		return exitMisuse
	}
	fmt.Fprintln(c.log, "edgespool:", err)
	if errors.As(err, new(misuse)) || errors.As(err, new(fleet.Misuse)) {
		return exitMisuse
	}
	return exitFailure
}

// untilInterrupted returns a context that SIGTERM or Ctrl-C ends. Another signal ends the process,
// but not in the first second: timeout(1) sends two at once.
func untilInterrupted() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx, stop
}

// isTerminal reports whether a person is at the other end of a stream.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
