package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"

	"github.com/edgespool/edgespool/agent/admin"
	"github.com/edgespool/edgespool/agent/export"
)

type spoolImportCommand struct {
	File  string `arg:"" help:"The bundle, or - for standard input."`
	Again bool   `help:"Import also what this spool has already taken from the bundle."`
	configFlag
}

func (*spoolImportCommand) Help() string {
	return "The records go to every sink that takes them. It is safe to interrupt or repeat: it goes on where it stopped. " +
		"Of a damaged bundle it imports what is intact, and exits with 1."
}

func (i *spoolImportCommand) Run(c *console) error {
	in, size := c.in, int64(0)
	if i.File != "-" {
		file, err := os.Open(i.File)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil {
			size = info.Size()
		}
		in = file
	}
	return i.runJob(c, func(j *job) error {
		sum, err := i.copyIn(j, export.NewBundleReader(in), size)
		j.endProgress()
		if sum.Records > 0 || sum.Known > 0 || err == nil {
			fmt.Fprintf(j.out, "Imported %s.\n", counted(sum.Records, "record"))
		}
		if sum.Known > 0 {
			fmt.Fprintf(j.out, "Left out %s that this spool had imported before.\n", counted(sum.Known, "record"))
		}
		return err
	})
}

func (i *spoolImportCommand) copyIn(j *job, bundle *export.BundleReader, size int64) (sum export.Imported, err error) {
	var (
		disguise uint64
		read     int64
	)
	if i.Again {
		disguise = rand.Uint64()
	}
	for {
		frames, end := bundle.NextGroup()
		if len(frames) > 0 {
			page, err := admin.ImportRecords.Call(j.ctx, j.client, export.ImportRequest{Bundle: bundle.ID ^ disguise, Frames: frames})
			if err != nil {
				return sum, err
			}
			sum.Records, sum.Known = sum.Records+page.Records, sum.Known+page.Known
		}
		if errors.Is(end, io.EOF) {
			return sum, nil
		} else if end != nil {
			return sum, fmt.Errorf("%s: %w", i.File, end)
		}
		for _, frame := range frames {
			read += int64(len(frame.Data))
		}
		if size > 0 {
			j.progress("Importing", float64(read)/float64(size))
		}
	}
}
