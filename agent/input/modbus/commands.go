package modbus

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/modbus/line"
	"github.com/edgespool/edgespool/agent/input/modbus/register"
	"github.com/edgespool/edgespool/agent/input/modbus/sunspec"
	"github.com/edgespool/edgespool/agent/input/poll"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

// A target is a point with all that lies between its registers and its stored values.
type target struct {
	*pointSpec
	bits       convert.Bits
	scaling    poll.Scaling
	conversion convert.Conversion
	// model is set for a point of SunSpec, whose model has this header.
	model  *sunspec.Point
	header header
}

var errNoPoint = errors.New("the device has no point of this name with an address")

// resolve finds a point by its stored name. Its pointSpec is nil unless the list gives an address for the field.
func resolve(list *points.List, d *deviceSpec, name string) (t target, field string) {
	field = name
	if list != nil {
		if setting := list.Use().Device(d.name).Stored(name); setting != nil {
			t.use(setting)
			for i := range list.Rows {
				if row := &list.Rows[i]; &row.Setting == setting {
					field = pattern.Carry(row.Stored(), row.Point, name)
				}
			}
		} else if list.Device(d.name).Row(name) != nil {
			return t, "" // It is stored under another name, and perhaps scaled.
		}
	}
	if i, listed := d.byField[field]; listed {
		t.pointSpec = &d.points[i]
	}
	return t, field
}

func (t *target) checkWritable() error {
	switch {
	case !t.address.Table.Writable():
		return fmt.Errorf("%v can only be read", t.address)
	case t.bits.Count > 0 && t.bits.Low/16 != (t.bits.Low+t.bits.Count-1)/16:
		return errors.New("its bits lie in two registers, which no request changes together without their neighbours")
	case t.model != nil && (!t.model.Writable || t.layout.Class == register.Text):
		return errors.New("its SunSpec model does not let it be written")
	}
	return nil
}

// checkPoint is for input.Traits.
func (o *Options) checkPoint(device, name string, write bool) error {
	i := slices.IndexFunc(o.devices, func(d *deviceSpec) bool { return d.name == device })
	if o.devices == nil {
		return nil // The input has its fault already.
	} else if i < 0 {
		return input.ErrNoSuchDevice
	}
	switch t, _ := resolve(o.list, o.devices[i], name); {
	case t.pointSpec == nil && !*o.devices[i].SunSpec:
		return errNoPoint
	case t.pointSpec != nil && write:
		return t.checkWritable()
	}
	return nil
}

// target finds a point of the list, or one that has been discovered.
func (d *device) target(list *points.List, name string) (target, error) {
	t, field := resolve(list, d.deviceSpec, name)
	if t.pointSpec != nil {
		return t, nil
	}
	if models := d.models.Load(); models != nil {
		for _, m := range *models {
			if i := slices.IndexFunc(m.Points, func(p sunspec.Point) bool { return p.Name == field }); i >= 0 {
				t.model, t.header = &m.Points[i], header{&span{table: register.Holding, start: m.Offset}, m.ID, m.Length}
				t.pointSpec = &pointSpec{field: field, address: holding(t.model.Offset), layout: t.model.Layout}
				return t, nil
			}
		}
	}
	return t, errNoPoint
}

func (p *poller) find(device, name string) (*device, target, error) {
	i := slices.IndexFunc(p.devices, func(d *polled) bool { return d.name == device })
	if i < 0 {
		return nil, target{}, fmt.Errorf("%w: %w", input.ErrNotSent, input.ErrNoSuchDevice)
	}
	t, err := p.devices[i].target(p.options.list, name)
	if err != nil {
		err = fmt.Errorf("%w: %w", input.ErrNotSent, err)
	}
	return p.devices[i].device, t, err
}

// ReadPoint implements input.Commander.
func (p *poller) ReadPoint(ctx context.Context, device, name string) (string, error) {
	d, t, err := p.find(device, name)
	if err != nil {
		return "", err
	}
	// It is polled alone, as a device of its own, so that it shares nothing with the polls.
	spec := *d.deviceSpec
	spec.points, spec.SunSpec = nil, new(false)
	alone, s := newDevice(&spec, d.line, d.endpoint), newSchedule(&spec, 0)
	one := &point{pointSpec: t.pointSpec}
	if t.model != nil {
		one = s.place(t.model)
	} else {
		one.span = s.plan.add(t.address, t.layout.Size)
	}
	r := alone.poll(ctx, []*schedule{s}, true)
	var batch record.Batch
	if v, ok := one.value(&batch); ok {
		return t.show(v, &batch)
	}
	for _, err := range []error{one.span.fault, r.silence, ctx.Err()} {
		if err != nil {
			return "", fmt.Errorf("%s of %s: %w", t.address.Describe(), device, err)
		}
	}
	return "", fmt.Errorf("%w: it says that the value is not available", input.ErrRefused)
}

// show spells a raw value as it would be stored.
func (t *target) show(v record.Value, batch *record.Batch) (string, error) {
	var text []byte
	if v.Kind() == record.String {
		text = batch.Text(v)
	}
	return poll.Show(t.field, t.conversion, v, text)
}

func (t *target) use(s *convert.Setting) {
	t.bits, t.scaling, t.conversion = s.Bits, poll.Scaling{Scale: s.Scale, Offset: s.Offset}, s.Conversion()
}

func (t *target) isFlag() bool {
	return t.layout.Class == register.Bool || t.bits.Count == 1 && t.scaling == poll.Scaling{}
}

// WritePoint implements input.Commander.
func (p *poller) WritePoint(ctx context.Context, device, name, value string, limits input.Limits) (string, error) {
	d, t, err := p.find(device, name)
	if err != nil {
		return "", err
	}
	if err := t.checkWritable(); err != nil {
		return "", fmt.Errorf("%w: %w", input.ErrNotSent, err)
	}
	step := big.NewRat(1, 1)
	if t.model != nil {
		if step, err = d.presentStep(ctx, &t); err != nil {
			return "", fmt.Errorf("%w: %s", input.ErrNotSent, err.Error()) // A refusal of that read is none of the write.
		}
	}
	data, written, err := t.encode(value, step)
	if err == nil {
		err = limits.Check(written)
	}
	if err != nil {
		return "", err
	}
	select {
	case p.writing <- struct{}{}:
		defer func() { <-p.writing }()
	case <-ctx.Done():
		return "", fmt.Errorf("%w: another write was under way until the time was up", input.ErrNotSent)
	}
	if err = d.write(ctx, &t, data); err != nil {
		return "", fmt.Errorf("%s of %s: %w", t.address.Describe(), device, err)
	}
	return written, nil
}

// presentStep makes sure that a SunSpec point is still where it was, and returns what a raw 1 is worth now.
func (d *device) presentStep(ctx context.Context, t *target) (*big.Rat, error) {
	data, err := d.line.Read(ctx, d.unit(), t.header.address(), sunspec.HeaderSize)
	if err == nil && !t.header.matches(data) {
		return nil, errors.New("the device's SunSpec models have moved")
	}
	if err == nil && t.model.FactorAt != 0 {
		data, err = d.line.Read(ctx, d.unit(), holding(t.model.FactorAt), 1)
	}
	if err != nil {
		return nil, err
	}
	exponent, valid := t.model.Exponent(data)
	if !valid {
		return nil, errors.New("the device has no scale factor for the point")
	}
	step, _ := new(big.Rat).SetString("1e" + strconv.Itoa(exponent))
	return step, nil
}

// encode returns the registers for a value in scaled units, and what they stand for. step is the worth of a raw 1.
func (t *target) encode(value string, step *big.Rat) (data []byte, written string, err error) {
	misfit := func(format string, args ...any) ([]byte, string, error) {
		return nil, "", fmt.Errorf("%w: %s", input.ErrBadValue, fmt.Sprintf(format, args...))
	}
	if t.layout.Class == register.Text {
		if data, err = t.layout.TextRegisters(value); err != nil {
			return misfit("%v", err)
		}
		return data, value, nil
	}
	if t.isFlag() {
		on, err := poll.ParseBool(value)
		if err != nil {
			return nil, "", err
		}
		var bit uint64
		if on {
			bit = 1 << t.bits.Low
		}
		return t.layout.Registers(bit), strconv.FormatBool(on), nil
	}
	raw, err := t.scaling.Raw(value)
	if err != nil {
		return nil, "", err
	}
	scaled := func(raw *big.Rat) string { return t.scaling.Scaled(new(big.Rat).Mul(raw, step)) }
	if raw.Quo(raw, step); t.layout.Class == register.Float {
		f, _ := raw.Float64()
		if narrow, _ := raw.Float32(); t.layout.Size == 2 {
			f = float64(narrow)
		}
		v, finite := t.layout.Value(t.layout.FloatBits(f))
		if !finite {
			return misfit("it is too large for a %v", t.layout.Type)
		}
		raw.SetString(register.Spell(v))
		return t.layout.Registers(t.layout.FloatBits(f)), scaled(raw), nil
	}
	whole := poll.Round(raw)
	if least, most := t.rawRange(); whole.Cmp(least) < 0 || whole.Cmp(most) > 0 {
		return misfit("its registers hold from %s to %s", scaled(new(big.Rat).SetInt(least)), scaled(new(big.Rat).SetInt(most)))
	}
	bits := whole.Uint64()
	if whole.Sign() < 0 {
		bits = uint64(whole.Int64())
	} else if t.layout.Class == register.BCD {
		bits, _ = strconv.ParseUint(whole.String(), 16, 64) // It has eight digits at most.
	}
	return t.layout.Registers(bits << t.bits.Low), scaled(new(big.Rat).SetInt(whole)), nil
}

func (t *target) rawRange() (least, most *big.Int) {
	least, most = new(big.Int), big.NewInt(1)
	switch width := uint(t.layout.Width()); {
	case t.bits.Count > 0:
		most.Lsh(most, uint(t.bits.Count))
	case t.layout.Class == register.BCD:
		most.Exp(big.NewInt(10), big.NewInt(int64(width/4)), nil)
	case t.layout.Class == register.Signed:
		least.Neg(most.Lsh(most, width-1))
	default:
		most.Lsh(most, width)
	}
	return least, most.Sub(most, big.NewInt(1))
}

// write sends one request that writes.
func (d *device) write(ctx context.Context, t *target, data []byte) error {
	if t.address.Table == register.Coil {
		return d.line.WriteCoil(ctx, d.unit(), t.address.Offset, data[0]|data[1] != 0, *d.WriteMultiple)
	}
	if t.bits.Count == 0 {
		return d.line.WriteRegisters(ctx, d.unit(), t.address.Offset, data, *d.WriteMultiple)
	}
	masks, at := t.layout.Registers(math.MaxUint64>>(64-t.bits.Count)<<t.bits.Low), 0
	for masks[at]|masks[at+1] == 0 {
		at += 2
	}
	word, mask, bits := t.address.Plus(at/2), binary.BigEndian.Uint16(masks[at:]), binary.BigEndian.Uint16(data[at:])
	if *d.RewriteBits {
		return d.rewrite(ctx, word, mask, bits)
	}
	// Rewriting is never tried unasked, since only the user knows whether the other bits may be written again.
	err := d.line.WriteBits(ctx, d.unit(), word.Offset, mask, bits)
	if errors.Is(err, line.NoSuchFunction) || errors.Is(err, line.ErrSilent) {
		return fmt.Errorf("%w; if the device lacks function 22, set rewrite_bits: true", err)
	}
	return err
}

// rewrite reads a register, and writes it back with the bits of mask changed.
func (d *device) rewrite(ctx context.Context, word register.Address, mask, bits uint16) error {
	data, err := d.line.Read(ctx, d.unit(), word, 1)
	if err != nil {
		return fmt.Errorf("%w: the register could not be read first: %s", input.ErrNotSent, err.Error())
	}
	binary.BigEndian.PutUint16(data, binary.BigEndian.Uint16(data)&^mask|bits&mask)
	return d.line.WriteRegisters(ctx, d.unit(), word.Offset, data, *d.WriteMultiple)
}
