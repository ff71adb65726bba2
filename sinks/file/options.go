package file

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/sink"
)

// Options are the keys of a file sink.
type Options struct {
	Dir        option.Path     `yaml:"dir" required:"true" help:"Folder for the files; it is created if missing."`
	Format     string          `yaml:"format" enum:"jsonl,influx" help:"JSON lines, or InfluxDB line protocol."`
	RotateSize option.Size     `yaml:"rotate_size" help:"Start a new file once the present one has this size."`
	RotateAge  option.Duration `yaml:"rotate_age" help:"Start a new file once the present one has this age."`
	Keep       Keep            `yaml:"keep" help:"Delete the oldest files beyond a number (10), a total size (2GiB) or an age (30d); by default none is deleted. It is applied at each new file, so the total can exceed a size by one file."`
}

// NewOptions returns the defaults.
func NewOptions() sink.Options {
	return &Options{Format: "jsonl", RotateSize: 64 << 20, RotateAge: option.Duration(24 * time.Hour)}
}

// Roles implements sink.Options.
func (*Options) Roles() sink.Roles { return sink.Roles{} }

// Validate implements sink.Options.
func (o *Options) Validate() error {
	var faults option.Faults
	faults.Refuse(o.RotateSize <= 0, "rotate_size", "must be above zero, such as 64MiB")
	faults.Refuse(o.RotateAge <= 0, "rotate_age", "must be above zero, such as 24h")
	return errors.Join(faults...)
}

// Open implements sink.Options.
func (o *Options) Open(env sink.Env) (sink.Sink, error) {
	return &writer{
		options: *o,
		format:  newFormat(o.Format),
		folder:  newFolder(string(o.Dir), env.Name),
		log:     env.Log,
		now:     time.Now,
		sync:    (*os.File).Sync,
	}, nil
}

// Keep limits the files that stay. At most one limit is set; the zero value keeps everything.
type Keep struct {
	Files int
	Size  option.Size
	Age   option.Duration
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Keep) UnmarshalText(text []byte) error {
	*k = Keep{}
	word := strings.TrimSpace(string(text))
	files, err := strconv.Atoi(word)
	switch {
	case err == nil:
		k.Files = files
	case strings.HasSuffix(strings.ToLower(word), "b"):
		err = k.Size.UnmarshalText(text)
	case strings.HasSuffix(word, "M"):
		return fmt.Errorf("%q could mean megabytes, minutes or months; write it as 500MB, 30m or 90d", text)
	default:
		err = k.Age.UnmarshalText(text)
	}
	if err != nil || k.Files <= 0 && k.Size <= 0 && k.Age <= 0 {
		return fmt.Errorf("%q is not a number of files (10), a size (2GiB) or an age (30d) above zero; leave the key out to keep everything", text)
	}
	return nil
}
