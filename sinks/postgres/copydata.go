package postgres

import (
	"encoding/binary"
	"math"
)

// copyData is rows in COPY's binary format. The library's own encoder boxes every value, which costs more
// than all the rest of the sink.
type copyData []byte

const copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// epoch is where PostgreSQL's times start, in microseconds since 1970.
const epoch = 946684800e6

func (d copyData) size(n int) copyData { return binary.BigEndian.AppendUint32(d, uint32(n)) }

func (d copyData) null() copyData { return d.size(-1) }

func (d copyData) smallint(n int16) copyData {
	return binary.BigEndian.AppendUint16(d.size(2), uint16(n))
}

func (d copyData) integer(n int32) copyData {
	return binary.BigEndian.AppendUint32(d.size(4), uint32(n))
}

func (d copyData) bigint(n int64) copyData {
	return binary.BigEndian.AppendUint64(d.size(8), uint64(n))
}

func (d copyData) double(f float64) copyData { return d.bigint(int64(math.Float64bits(f))) }

func (d copyData) time(nanos int64) copyData { return d.bigint(floorDiv(nanos, 1000) - epoch) }

func (d copyData) text(text []byte) copyData { return append(d.size(len(text)), text...) }

func (d copyData) end() copyData { return append(d, 0xff, 0xff) }
