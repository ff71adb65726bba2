// Package edgebox decodes the compressed batches of EdgeBox gateways.
package edgebox

import (
	"errors"
	"fmt"
	"strings"

	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/format/jsonscan"
	"github.com/edgespool/edgespool/agent/format/unwrap"
)

var errNoObject = errors.New(`an item has no "object" that names its device`)

// Options are the format's keys. Point types are the route's.
type Options struct {
	unwrap.Limit `yaml:",inline"`
}

// NewOptions returns the defaults.
func NewOptions() format.Options { return &Options{Limit: unwrap.DefaultLimit()} }

// Open implements format.Options.
func (o *Options) Open(format.Env) (format.Decoder, error) {
	return &decoder{
		unwrapper: unwrap.New(o.Limit, unwrap.Base64, unwrap.Zlib),
		scanner:   jsonscan.Scanner{QuotedNumbers: true},
	}, nil
}

type decoder struct {
	unwrapper     *unwrap.Unwrapper
	scanner       jsonscan.Scanner
	site, gateway []byte
}

func (*decoder) Traits() format.Traits { return format.Traits{Measurement: "edgebox"} }

func (d *decoder) Decode(m *format.Message, b *format.Builder) error {
	site, gateway, _ := strings.Cut(m.Topic[strings.LastIndexByte(m.Topic, '/')+1:], ".")
	if site == "" || gateway == "" {
		return fmt.Errorf("the topic does not end in SITE.GATEWAY: %q", format.Excerpt(m.Topic))
	}
	d.site, d.gateway = append(d.site[:0], site...), append(d.gateway[:0], gateway...)
	text, err := d.unwrapper.Unwrap(m.Payload)
	if err != nil {
		return err
	}
	s := &d.scanner
	s.Reset(text, b)
	if s.Want(jsonscan.Array, "the payload is not a JSON array") {
		for more := s.Enter(); more; more = s.NextItem() {
			d.readItem(b)
		}
	}
	return s.Finish()
}

func (d *decoder) readItem(b *format.Builder) {
	s := &d.scanner
	if !s.Want(jsonscan.Object, "an item is not a JSON object") {
		return
	}
	named := false
	for more := s.Enter(); more; more = s.NextMember() {
		switch string(s.Key()) {
		case "object":
			device := s.Read()
			named = device.Kind == jsonscan.String && len(device.Text) > 0
			b.Tag([]byte("device"), device.Text)
		case "timestamp":
			b.SetTime(s.Epoch())
		case "metrics":
			if s.Peek() == jsonscan.Null {
				s.Read()
			} else if s.Want(jsonscan.Object, `an item's "metrics" is not a JSON object`) {
				s.FlattenMembers()
			}
		default:
			s.Read()
		}
	}
	if !named {
		s.Fail(errNoObject)
	}
	b.Tag([]byte("gateway"), d.gateway)
	b.Tag([]byte("site"), d.site)
	s.EndRecord()
}
