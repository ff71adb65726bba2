package sunspec

import (
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/edgespool/edgespool/agent/input/modbus/register"
	"github.com/edgespool/edgespool/agent/record"
)

// A Point is one value of a device, in its holding registers.
type Point struct {
	Name     string
	Offset   int
	Layout   register.Layout
	Writable bool
	// FactorAt is the offset of its scale factor, or 0 if no register has one.
	FactorAt int

	kind string
	// scaled says that the value is multiplied by a power of ten, which is exponent unless there is a FactorAt.
	scaled   bool
	exponent int
	// unimplemented is the value of a point that the device does not have.
	unimplemented uint64
}

func newPoint(d definition, name string, offset int) Point {
	p := Point{Name: name, Offset: offset, Writable: d.writable, kind: d.kind}
	p.Layout.Size = d.size
	switch width := min(p.Layout.Width(), 64); {
	case d.kind == "string", d.kind == "eui48", strings.HasPrefix(d.kind, "ip"):
		p.Layout.Class = register.Text
	case strings.HasPrefix(d.kind, "float"):
		p.Layout.Class, p.unimplemented = register.Float, p.Layout.FloatBits(math.NaN())
	case strings.HasPrefix(d.kind, "int"):
		p.Layout.Class, p.unimplemented = register.Signed, 1<<(width-1)
	case !strings.HasPrefix(d.kind, "acc"):
		p.unimplemented = math.MaxUint64 >> (64 - width)
	}
	return p
}

// Exponent returns the power of ten by which the point is multiplied, given its factor's register if it has one.
// It reports false if the device has no valid factor.
func (p *Point) Exponent(factor []byte) (exponent int, ok bool) {
	const limit = 10
	if exponent = p.exponent; p.FactorAt != 0 {
		exponent = int(int16(binary.BigEndian.Uint16(factor)))
	}
	return exponent, exponent >= -limit && exponent <= limit
}

// Value decodes the point's registers. It reports false if the device does not implement the point.
func (p *Point) Value(data, factor []byte, batch *record.Batch) (record.Value, bool) {
	if p.Layout.Class == register.Text {
		var buffer [64]byte
		text := p.appendText(buffer[:0], data[:2*p.Layout.Size])
		return batch.StringValue(text), len(text) > 0
	}
	bits := p.Layout.Bits(data)
	v, ok := p.Layout.Value(bits)
	if ok = ok && bits != p.unimplemented; !ok || !p.scaled {
		return v, ok
	}
	exponent, ok := p.Exponent(factor)
	if !ok {
		return v, false
	}
	if exact, short := record.DecimalValue(v.Int(), -exponent); short && (v.Kind() == record.Int || v.Int() >= 0) {
		return exact, true
	}
	var buffer [32]byte
	digits := strconv.AppendInt(buffer[:0], v.Int(), 10)
	if v.Kind() == record.Uint {
		digits = strconv.AppendUint(buffer[:0], v.Uint(), 10)
	}
	f, err := strconv.ParseFloat(string(strconv.AppendInt(append(digits, 'e'), int64(exponent), 10)), 64)
	return record.FloatValue(f), err == nil
}

// appendText appends nothing for a point that is not implemented.
func (p *Point) appendText(dst, data []byte) []byte {
	switch p.kind {
	case "string":
		return p.Layout.AppendText(dst, data)
	case "eui48":
		if address := data[2:]; string(address) != "\xff\xff\xff\xff\xff\xff" {
			return append(dst, net.HardwareAddr(address).String()...)
		}
	default:
		if address, ok := netip.AddrFromSlice(data); ok && !address.IsUnspecified() {
			return address.AppendTo(dst)
		}
	}
	return dst
}
