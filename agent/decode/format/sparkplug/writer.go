package sparkplug

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/sparkplug/spb"
	"github.com/edgespool/edgespool/agent/internal/number"
	"github.com/edgespool/edgespool/agent/record"
)

// A writer turns metrics into the values of a record.
type writer struct {
	b   *format.Builder
	err error
	// leftOut says that a value of the message has not fitted, and the builder has been told.
	leftOut bool

	scratch []byte
	columns []column
	names   nameSet // Of the metrics in the record.
}

func (w *writer) release() {
	if clear(w.columns); cap(w.scratch)+32*cap(w.columns)+16*cap(w.names.places) > 1<<20 {
		w.scratch, w.columns, w.names = nil, nil, nameSet{}
	}
}

func (w *writer) metric(m *metric) {
	fits := true
	switch {
	case m.carrier == spb.NoValue:
	case m.carrier == spb.BytesValue:
		fits = w.packed(m.name, m.datatype, m.data)
	case m.carrier == spb.DataSetValue && m.datatype == spb.DataSet:
		w.dataSet(m.name, m.data)
	default:
		fits = w.scalar(m.name, m.datatype, &m.value)
	}
	if !fits {
		if w.b.Note(format.FieldDropped); !w.leftOut && w.wanted(m) {
			w.leaveOut(m.name)
		}
	}
	if m.hasQuality {
		w.b.Open(m.name)
		w.b.Value([]byte("quality"), record.IntValue(int64(m.quality)))
		w.b.Close()
	}
}

// wanted reports whether a metric would have given a field, had it fitted its type.
func (w *writer) wanted(m *metric) bool {
	w.scratch = append(w.scratch[:0], m.name...)
	if items[m.datatype].size > 0 || m.datatype == spb.BooleanArray || m.datatype == spb.StringArray {
		w.scratch = append(w.scratch, "_0"...)
	}
	return m.datatype != spb.File && w.b.Wants(w.scratch)
}

// leaveOut has the message kept as a dead letter too.
func (w *writer) leaveOut(metric []byte) {
	if !w.leftOut {
		w.leftOut = true
		w.b.LeaveOut(fmt.Errorf("a value does not fit its Sparkplug data type: metric %q", format.Excerpt(metric)))
	}
}

// scalar is false if the value does not fit the type.
func (w *writer) scalar(key []byte, t spb.Type, v *value) (fits bool) {
	switch t {
	case spb.Float:
		fits = v.carrier == spb.FloatValue
	case spb.Double:
		fits = v.carrier == spb.DoubleValue
	case spb.Boolean:
		fits = v.carrier == spb.BooleanValue
	case spb.String, spb.Text, spb.UUID:
		if fits = v.carrier == spb.StringValue && utf8.Valid(v.data); fits {
			w.b.Text(key, v.data)
		}
		return fits
	default:
		// Encoders differ in which of the two fields they use, and in whether they extend the sign.
		fits = v.isInteger() && (t >= spb.Int8 && t <= spb.UInt64 && inRange(t, v.bits) || t == spb.DateTime)
	}
	if fits {
		w.number(key, t, v.bits)
	}
	return fits
}

// inRange reports whether an integer has nothing beyond the width of its type but a sign, extended to 32 or 64 bits.
func inRange(t spb.Type, bits uint64) bool {
	width := 8 << ((t - spb.Int8) % 4)
	sign := bits >> (width - 1)
	return sign <= 1 || sign == math.MaxUint32>>(width-1) || sign == math.MaxUint64>>(width-1)
}

func (w *writer) number(key []byte, t spb.Type, bits uint64) {
	n := int64(bits)
	switch t {
	case spb.Float:
		w.b.Float(key, number.Widen(math.Float32frombits(uint32(bits))))
		return
	case spb.Double:
		w.b.Float(key, math.Float64frombits(bits))
		return
	case spb.Boolean:
		w.b.Value(key, record.BoolValue(bits != 0))
		return
	case spb.UInt64:
		w.b.Value(key, record.UintValue(bits))
		return
	case spb.Int8:
		n = int64(int8(bits))
	case spb.Int16:
		n = int64(int16(bits))
	case spb.Int32:
		n = int64(int32(bits))
	case spb.UInt8:
		n = int64(uint8(bits))
	case spb.UInt16:
		n = int64(uint16(bits))
	case spb.UInt32:
		n = int64(uint32(bits))
	}
	w.b.Value(key, record.IntValue(n))
}

// items are the type and the size of the items of each array of numbers.
var items = [spb.Other + 1]struct {
	datatype spb.Type
	size     int
}{
	spb.Int8Array: {spb.Int8, 1}, spb.Int16Array: {spb.Int16, 2}, spb.Int32Array: {spb.Int32, 4}, spb.Int64Array: {spb.Int64, 8},
	spb.UInt8Array: {spb.UInt8, 1}, spb.UInt16Array: {spb.UInt16, 2}, spb.UInt32Array: {spb.UInt32, 4}, spb.UInt64Array: {spb.UInt64, 8},
	spb.FloatArray: {spb.Float, 4}, spb.DoubleArray: {spb.Double, 8}, spb.DateTimeArray: {spb.DateTime, 8},
}

// packed writes the types that travel as bytes. It is false if these do not fit the type.
func (w *writer) packed(key []byte, t spb.Type, data []byte) (fits bool) {
	b, item := w.b, items[t]
	switch {
	case t == spb.Bytes:
		w.scratch = base64.StdEncoding.AppendEncode(w.scratch[:0], data)
		b.Text(key, w.scratch)
		return true
	case item.size > 0 && len(data)%item.size == 0:
		b.OpenList(key)
		for ; len(data) > 0 && b.Err() == nil; data = data[item.size:] {
			var bits [8]byte
			copy(bits[:], data[:item.size])
			w.number(nil, item.datatype, binary.LittleEndian.Uint64(bits[:]))
		}
	case t == spb.BooleanArray && len(data) >= 4 && (uint64(binary.LittleEndian.Uint32(data))+7)/8 == uint64(len(data)-4):
		b.OpenList(key)
		for i := uint32(0); i < binary.LittleEndian.Uint32(data) && b.Err() == nil; i++ {
			b.Value(nil, record.BoolValue(data[4+i/8]<<(i%8)&0x80 != 0))
		}
	case t == spb.StringArray && (len(data) == 0 || data[len(data)-1] == 0) && utf8.Valid(data):
		b.OpenList(key)
		for len(data) > 0 && b.Err() == nil {
			end := bytes.IndexByte(data, 0)
			b.Text(nil, data[:end])
			data = data[end+1:]
		}
	default:
		return false
	}
	b.Close()
	return true
}
