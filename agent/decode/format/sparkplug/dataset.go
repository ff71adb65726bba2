package sparkplug

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/edgespool/edgespool/agent/decode/format"
	"github.com/edgespool/edgespool/agent/decode/format/sparkplug/spb"
)

const maxColumns = 10_000

var errColumns = fmt.Errorf("a dataset has more than %d columns", maxColumns)

type column struct {
	name     []byte
	datatype spb.Type
}

// dataSet writes each cell as NAME_ROW_COLUMN.
func (w *writer) dataSet(key, fields []byte) {
	if w.err = w.readColumns(fields); w.err != nil {
		return
	}
	w.b.OpenList(key)
	for rows := spb.Read(fields); w.err == nil && rows.Seek(spb.DataSetRows<<3|spb.Delimited); {
		w.b.Open(nil)
		w.err = w.row(key, rows.Data)
		w.b.Close()
	}
	w.b.Close()
}

func (w *writer) readColumns(fields []byte) error {
	clear(w.columns)
	w.columns = w.columns[:0]
	f := spb.Read(fields)
	for f.Seek(spb.DataSetColumns<<3 | spb.Delimited) {
		if len(w.columns) == maxColumns {
			return errColumns
		}
		w.columns = append(w.columns, column{name: f.Data})
	}
	untyped := w.columns
	give := func(number uint64) {
		if len(untyped) > 0 {
			untyped[0].datatype, untyped = spb.TypeOf(number), untyped[1:]
		}
	}
	for f = spb.Read(fields); f.Next(); {
		switch f.Tag {
		case spb.DataSetTypes<<3 | spb.Varint:
			give(f.Bits)
		case spb.DataSetTypes<<3 | spb.Delimited:
			for packed := f.Data; len(packed) > 0; {
				number, n := protowire.ConsumeVarint(packed)
				if n < 0 {
					return errBroken
				}
				give(number)
				packed = packed[n:]
			}
		}
	}
	if f.Broken {
		return errBroken
	}
	return nil
}

func (w *writer) row(metric, fields []byte) error {
	cells := spb.Read(fields)
	for i := 0; cells.Seek(spb.RowElements<<3 | spb.Delimited); i++ {
		var v value
		f := spb.Read(cells.Data)
		for f.Next() {
			v.take(&f, 0)
		}
		switch {
		case f.Broken:
			return errBroken
		case v.carrier == spb.NoValue:
			continue
		case i >= len(w.columns):
			w.b.Note(format.FieldDropped)
			w.leaveOut(metric)
			continue
		}
		c := w.columns[i]
		if c.datatype == spb.Unknown {
			c.datatype = typeByCarrier[v.carrier]
		}
		if !w.scalar(c.name, c.datatype, &v) {
			w.b.Note(format.FieldDropped)
			w.leaveOut(metric)
		}
	}
	if cells.Broken {
		return errBroken
	}
	return w.b.Err()
}
