// Command typecheck checks the module, its tests and all that they import for other platforms, without compiling them.
//
//	typecheck GOOS/GOARCH[:TAG]...
package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	status := 0
	for _, target := range os.Args[1:] {
		if err := check(target); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", target, err)
			status = 1
		}
	}
	os.Exit(status)
}

func check(target string) error {
	platform, tag, _ := strings.Cut(target, ":")
	system, cpu, _ := strings.Cut(platform, "/")
	loaded, err := packages.Load(&packages.Config{
		// With NeedDeps and NeedSyntax, types come from the source and not from the compiler.
		Mode:       packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesSizes,
		Env:        append(os.Environ(), "GOOS="+system, "GOARCH="+cpu, "CGO_ENABLED=0"),
		BuildFlags: []string{"-tags=" + tag},
		Tests:      true,
	}, "./...")
	if err != nil {
		return err
	}
	if faults := packages.PrintErrors(loaded); faults > 0 {
		return fmt.Errorf("%d errors", faults)
	}
	fmt.Printf("%s: %d packages are sound\n", target, len(loaded))
	return nil
}
