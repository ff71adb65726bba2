// Testreport runs the `go test -json` command given as its arguments. It prints a line for each package
// and the output of what failed, and ends with the skipped tests, their reasons and the totals.
// Under CI=true a skipped test is a failure.
package main

import (
	"fmt"
	"os"
	"os/exec"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: testreport go test -json [ARGUMENT...]")
		os.Exit(2)
	}
	r := newReport(os.Stdout)
	err := run(r, os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "go test:", err)
	}
	if ok := r.finish(os.Getenv("CI") == "true"); !ok || err != nil {
		os.Exit(1)
	}
}

func run(r *report, argv []string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	r.read(events)
	return cmd.Wait()
}
