package standin

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/grid-x/modbus"
)

// A ModbusRequest is one that a stand-in has got. Of a write, Count is the next two bytes, and Data is all after the address.
type ModbusRequest struct {
	Unit, Function byte
	Offset, Count  int
	Data           []byte
}

// A ModbusReply is what a stand-in does about a request. The zero value is silence.
type ModbusReply struct {
	// Data follows the function.
	Data      []byte
	Exception byte
	// Delay also holds up the replies to later requests, as in a real device.
	Delay time.Duration
	// Tamper, if set, changes the whole frame.
	Tamper func(frame []byte) []byte
}

// Registers is the reply to a read that gives each register the value of f.
func (r ModbusRequest) Registers(f func(offset int) uint16) ModbusReply {
	data := append(make([]byte, 0, 1+2*r.Count), byte(2*r.Count))
	for i := range r.Count {
		data = binary.BigEndian.AppendUint16(data, f(r.Offset+i))
	}
	return ModbusReply{Data: data}
}

// ServeModbus answers one connection until it ends. With rtu, each read must bring one whole request, as a pipe's does.
func ServeModbus(conn net.Conn, rtu bool, answer func(ModbusRequest) ModbusReply) {
	type outgoing struct {
		frame []byte
		delay time.Duration
	}
	replies, ended := make(chan outgoing, 64), make(chan struct{})
	defer close(ended)
	defer conn.Close()
	go func() {
		for {
			select {
			case reply := <-replies:
				// Under synctest and the race detector, a timer that is due at once has crashed Go's runtime.
				if reply.delay > 0 {
					select {
					case <-time.After(reply.delay):
					case <-ended:
						return
					}
				}
				_, _ = conn.Write(reply.frame) // The reader notices the end.
			case <-ended:
				return
			}
		}
	}()
	for in := bufio.NewReader(conn); ; {
		header, body, err := readModbus(in, rtu)
		if err != nil {
			return
		}
		r := ModbusRequest{body[0], body[1], int(binary.BigEndian.Uint16(body[2:])), int(binary.BigEndian.Uint16(body[4:])), body[4:]}
		reply := answer(r)
		pdu := modbus.ProtocolDataUnit{FunctionCode: r.Function, Data: reply.Data}
		if reply.Exception != 0 {
			pdu = modbus.ProtocolDataUnit{FunctionCode: r.Function | 0x80, Data: []byte{reply.Exception}}
		} else if reply.Data == nil {
			continue
		}
		var frame []byte
		if rtu {
			framer := modbus.NewRTUClientHandler("")
			framer.SetSlave(r.Unit)
			frame, _ = framer.Encode(&pdu) // Only a long frame fails.
		} else {
			frame = append(append(binary.BigEndian.AppendUint16(header[:4], uint16(2+len(pdu.Data))), r.Unit, pdu.FunctionCode), pdu.Data...)
		}
		if reply.Tamper != nil {
			frame = reply.Tamper(frame)
		}
		replies <- outgoing{frame, reply.Delay}
	}
}

// readModbus returns a request from its unit on, without a checksum.
func readModbus(in *bufio.Reader, rtu bool) (header, body []byte, err error) {
	if rtu {
		body = make([]byte, 256)
		n, err := in.Read(body)
		return nil, body[:max(n-2, 0)], err
	}
	header = make([]byte, 6)
	if _, err = io.ReadFull(in, header); err == nil {
		body = make([]byte, binary.BigEndian.Uint16(header[4:]))
		_, err = io.ReadFull(in, body)
	}
	return header, body, err
}
