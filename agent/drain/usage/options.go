package usage

import (
	"errors"

	"github.com/edgespool/edgespool/agent/config/option"
)

// Options are among the keys that every sink has.
type Options struct {
	Allowance   option.Size `yaml:"allowance" help:"How many bytes the sink may send and receive in a month, such as 5GB. An alert comes at 80% and at 100%. The sink goes on sending beyond it."`
	MonthStarts int         `yaml:"month_starts" help:"The day on which the month of the byte counts begins, from 1 to 31."`
}

// DefaultOptions count by the calendar, with no allowance.
func DefaultOptions() Options { return Options{MonthStarts: 1} }

// minAllowance catches a number without its unit.
const minAllowance = 100_000

// Validate names the faults that the declarations cannot express.
func (o *Options) Validate() error {
	var faults option.Faults
	faults.Refuse(o.MonthStarts < 1 || o.MonthStarts > 31, "month_starts", "must be a day of the month, from 1 to 31")
	faults.Refuse(o.Allowance != 0 && o.Allowance < minAllowance, "allowance", "must be at least 100kB; give it with its unit, as in 5GB")
	return errors.Join(faults...)
}
