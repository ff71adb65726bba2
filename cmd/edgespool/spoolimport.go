package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/store/export"
)

type spoolImportCommand struct {
	Files []string `arg:"" sep:"none" help:"Bundles, folders that hold some, or - for standard input."`
	Again bool     `help:"Import also what this spool has already taken from the bundle."`
	configFlag
}

func (*spoolImportCommand) Help() string {
	return "The records go to every sink that takes them. It is safe to interrupt or repeat: it goes on where it stopped. " +
		"Of a damaged bundle it imports what is intact, and exits with 1."
}

func (i *spoolImportCommand) Run(c *console) error {
	// Records would wait for the built-in configuration's sink, and never reach the one that is meant.
	if err := i.require(); err != nil {
		return err
	}
	paths, err := bundlesIn(i.Files)
	if err != nil {
		return err
	}
	return i.runJob(c, func(j *job) error {
		var (
			sum      export.Imported
			failures []error
		)
		for _, path := range paths {
			if err := i.importFile(j, path, &sum); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", path, err))
			}
		}
		j.endProgress()
		if sum.Records > 0 || sum.Known > 0 || failures == nil {
			fmt.Fprintf(j.out, "Imported %s.\n", counted(sum.Records, "record"))
		}
		if sum.Known > 0 {
			fmt.Fprintf(j.out, "Left out %s that this spool had imported before.\n", counted(sum.Known, "record"))
		}
		if _, err := admin.Health(j.ctx, j.client.Config); err != nil && j.ctx.Err() == nil && sum.Records > 0 {
			fmt.Fprintln(j.out, "They are delivered once the agent runs.")
		}
		return errors.Join(failures...)
	})
}

// bundlesIn replaces each folder with its bundles.
func bundlesIn(paths []string) (files []string, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); path == "-" || err == nil && !info.IsDir() {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		before := len(files)
		for _, entry := range entries {
			// macOS leaves a hidden file beside each one on a stick.
			if strings.EqualFold(filepath.Ext(entry.Name()), ".bundle") && !strings.HasPrefix(entry.Name(), ".") {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
		if len(files) == before {
			return nil, fmt.Errorf("no file in %s ends in .bundle", path)
		}
	}
	return files, nil
}

func (i *spoolImportCommand) importFile(j *job, path string, sum *export.Imported) error {
	if path == "-" {
		return i.copyIn(j, export.NewBundleReader(j.in), 0, sum)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return i.copyIn(j, export.NewBundleReader(file), info.Size(), sum)
}

func (i *spoolImportCommand) copyIn(j *job, bundle *export.BundleReader, size int64, sum *export.Imported) error {
	var (
		salt uint64
		read int64
	)
	if i.Again {
		// Under another ID, the spool does not recognise the bundle.
		salt = rand.Uint64()
	}
	for {
		frames, end := bundle.NextGroup()
		if len(frames) > 0 {
			page, err := admin.ImportRecords.Call(j.ctx, j.client, export.ImportRequest{Bundle: bundle.ID ^ salt, Frames: frames})
			if err != nil {
				return err
			}
			sum.Records, sum.Known = sum.Records+page.Records, sum.Known+page.Known
		}
		if errors.Is(end, io.EOF) {
			return nil
		} else if end != nil {
			return end
		}
		for _, frame := range frames {
			read += int64(len(frame.Data))
		}
		if size > 0 {
			j.progress("Importing", float64(read)/float64(size))
		}
	}
}
