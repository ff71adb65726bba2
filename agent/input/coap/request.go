package coap

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
	"github.com/plgd-dev/go-coap/v3/udp/coder"

	"github.com/edgespool/edgespool/agent/input/listener"
)

const (
	maxOptions = 32
	// maxReason keeps answers small, so that they are of no use for amplification attacks.
	maxReason = 128
	// statusBadOption gives 4.02.
	statusBadOption = 402
)

var optionLists = sync.Pool{New: func() any { return new([maxOptions]message.Option) }}

// A request is a datagram that asks for something. It points into that datagram.
type request struct {
	message.Message
	path        string
	credentials listener.Credentials
	block       block
	inBlocks    bool
	// size and tag describe the whole message, if it comes in blocks and the client says so.
	size uint32
	tag  string
	// unwanted has a bit for each class of answer that the client declines (RFC 7967).
	unwanted uint32
	// unsupported is a critical option that we do not know, or 0.
	unsupported message.OptionID
}

// parse reads a datagram. If that is no request, reject says whether a Reset is due, as to a ping.
func parse(datagram []byte) (r *request, reject bool) {
	options := optionLists.Get().(*[maxOptions]message.Option)
	defer optionLists.Put(options)
	r = &request{Message: message.Message{Options: options[:0]}}
	_, err := coder.DefaultCoder.Decode(datagram, &r.Message)
	if err == nil {
		// Decode leaves out an option that is too long, so a block could pass for a whole message, or a path lose a level.
		r.Options = options[:0]
		_, err = r.Options.Unmarshal(datagram[4+len(r.Token):], nil)
	}
	if err != nil || r.Code == codes.Empty || r.Code>>5 != 0 || r.Type != message.Confirmable && r.Type != message.NonConfirmable {
		const confirmable = 0x40 // With version 1.
		return nil, len(datagram) >= 4 && datagram[0]&0xf0 == confirmable
	}
	path := make([]byte, 0, 64)
	for _, o := range r.Options {
		id := o.ID
		if def, known := message.CoapOptionDefs[id]; known && len(o.Value) > int(def.MaxLen) {
			id = 0 // It counts as unknown (RFC 7252, 5.4.3).
		}
		switch id {
		case message.URIPath:
			path = append(append(path, '/'), o.Value...)
		case message.URIQuery:
			r.readQuery(string(o.Value))
		case message.Block1:
			value, _, _ := message.DecodeUint32(o.Value)
			r.block, r.inBlocks = block(value), true
		case message.Size1:
			r.size, _, _ = message.DecodeUint32(o.Value)
		case requestTag:
			r.tag = string(o.Value)
		case message.NoResponse:
			r.unwanted, _, _ = message.DecodeUint32(o.Value)
		case message.URIHost, message.URIPort, message.Accept, message.Block2:
		default:
			if o.ID&1 == 1 {
				r.unsupported = o.ID
			}
		}
	}
	r.path, r.Options = strings.TrimRight(string(path), "/"), nil
	return r, false
}

func (r *request) readQuery(pair string) {
	switch name, value, _ := strings.Cut(pair, "="); name {
	case "device_id":
		r.credentials.Device = value
	case "u":
		r.credentials.User = value
	case "p":
		r.credentials.Password = value
	}
}

// partial says that the payload is one of several blocks.
func (r *request) partial() bool { return r.block.more() || r.block.offset() > 0 }

// check refuses what we cannot honour.
func (r *request) check() *listener.Refusal {
	_, takesGET := dialect.Answers[r.path]
	switch {
	case r.unsupported != 0:
		return &listener.Refusal{Status: statusBadOption, Event: "protocol_errors", Text: fmt.Sprintf("option %d is not supported", r.unsupported)}
	case r.Code != codes.POST && r.Code != codes.PUT && (r.Code != codes.GET || !takesGET):
		return listener.ErrMethod
	case len(r.Payload) == 0 && !r.partial():
		return listener.ErrEmpty
	}
	return nil
}

// wants says whether the client takes an answer with this code.
func (r *request) wants(code codes.Code) bool { return r.unwanted&(1<<(code>>5-1)) == 0 }

// reply encodes the answer to r. It is nil if none is to be sent.
func (r *request) reply(code codes.Code, text string, options ...message.Option) []byte {
	answer := message.Message{Type: message.Acknowledgement, MessageID: r.MessageID}
	if r.Type == message.NonConfirmable {
		// The client's id is as unlikely to recur as one of our own would be.
		answer.Type = message.NonConfirmable
	}
	switch {
	case r.wants(code):
		answer.Code, answer.Token, answer.Options, answer.Payload = code, r.Token, options, []byte(text)
	case r.Type == message.NonConfirmable:
		return nil
	case code >= codes.BadRequest:
		// An empty acknowledgement would look like success.
		answer.Type = message.Reset
	}
	// The token was decoded and the options are ours, so both encode.
	size, _ := coder.DefaultCoder.Size(answer)
	datagram := make([]byte, size)
	_, _ = coder.DefaultCoder.Encode(answer, datagram)
	return datagram
}

// refuse encodes the answer for a refusal.
func (r *request) refuse(refusal *listener.Refusal, maxMessage uint32) []byte {
	var options []message.Option
	switch {
	case refusal.Temporary():
		options = append(options, number(message.MaxAge, listener.RetryAfter))
	case refusal.Status == http.StatusRequestEntityTooLarge:
		options = append(options, number(message.Size1, maxMessage))
	}
	code := codes.Code(refusal.Status/100<<5 | refusal.Status%100)
	return r.reply(code, strings.ToValidUTF8(refusal.Text[:min(len(refusal.Text), maxReason)], ""), options...)
}

// reset returns the answer that rejects a datagram.
func reset(datagram []byte) []byte { return []byte{0x70, 0, datagram[2], datagram[3]} }

func number(id message.OptionID, value uint32) message.Option {
	buffer := make([]byte, 4)
	n, _ := message.EncodeUint32(buffer, value) // Four bytes hold any.
	return message.Option{ID: id, Value: buffer[:n]}
}
