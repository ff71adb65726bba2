package opcua

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/edgespool/edgespool/agent/input"
	"github.com/edgespool/edgespool/agent/input/opcua/client"
	"github.com/edgespool/edgespool/agent/input/poll"
	"github.com/edgespool/edgespool/agent/process/convert"
	"github.com/edgespool/edgespool/agent/process/points"
	"github.com/edgespool/edgespool/agent/record"
)

// commandRow finds the row of a point. Only a listed node takes commands, since what a pattern finds may change.
func (o *Options) commandRow(device, point string, write bool) (*points.Row, error) {
	known := len(o.Browse) > 0 && device == o.defaultDevice()
	for _, row := range o.listed() {
		if row.Device != device {
			continue
		}
		switch known = true; {
		case row.Stored() != point:
		case strings.Contains(row.Point, "*"):
			return nil, errors.New("an array takes no commands")
		case write && row.Bits.Count > 0:
			return nil, errors.New("some bits of a value cannot be written alone")
		default:
			return row, nil
		}
	}
	switch {
	case !known:
		return nil, input.ErrNoSuchDevice
	case point == "":
		return nil, nil
	}
	return nil, fmt.Errorf("the point list has no row with an address for %s of %s", point, device)
}

func (o *Options) checkPoint(device, point string, write bool) error {
	if o.list == nil && o.Points != "" {
		return nil // The list has its own fault.
	}
	_, err := o.commandRow(device, point, write)
	return err
}

// A target is a point that a command is about, with its present value.
type target struct {
	session *client.Session
	row     *points.Row
	id      *ua.NodeID
	value   *ua.DataValue
}

func (c *collector) find(ctx context.Context, device, point string, write bool) (t target, err error) {
	s := c.current.Load()
	if s == nil {
		return t, fmt.Errorf("%w: the server is not connected", input.ErrNotSent)
	}
	if t.row, err = c.options.Load().commandRow(device, point, write); t.row == nil {
		return t, fmt.Errorf("%w: %w", input.ErrNotSent, cmp.Or(err, input.ErrNoSuchDevice))
	}
	t.session = s.Session
	s.locked(func() {
		at := slices.IndexFunc(s.plan.nodes, func(n *node) bool { return n.row != nil && n.device.name == device && n.row.Address == t.row.Address })
		switch {
		case at < 0:
			err = errNewNodes
		case write && s.plan.nodes[at].doubtful:
			err = errors.New("the node's namespace is no longer the same; write its address with nsu=")
		default:
			t.id, err = s.plan.nodes[at].id, s.plan.nodes[at].missing
		}
	})
	var values []*ua.DataValue
	if t.id != nil {
		values, err = s.Read(ctx, ua.AttributeIDValue, t.id)
	}
	if err != nil {
		return t, fmt.Errorf("%w: %s: %w", input.ErrNotSent, t.row.Address, err)
	}
	if t.value = values[0]; t.value.Value.Has(ua.VariantArrayValues) {
		return t, fmt.Errorf("%w: an array takes no commands", input.ErrNotSent)
	}
	return t, nil
}

// ReadPoint implements input.Commander.
func (c *collector) ReadPoint(ctx context.Context, device, point string) (string, error) {
	t, err := c.find(ctx, device, point, false)
	if err != nil {
		return "", err
	}
	if t.value.Status&(ua.StatusBad|ua.StatusUncertain) != 0 {
		return "", fmt.Errorf("%w: %s: %w", input.ErrRefused, t.row.Address, whyMissing(t.value.Status))
	}
	text, ok, err := show(t.row.Point, t.row.Conversion(), t.value.Value.Value())
	if !ok {
		return "", fmt.Errorf("%w: %s has no value", input.ErrRefused, t.row.Address)
	}
	return text, err
}

// show spells a scalar as it would be stored. ok is false if it has no value.
func show(point string, how convert.Conversion, scalar any) (text string, ok bool, err error) {
	value, text, form := scalarOf(scalar)
	if form == textual {
		value = record.Zero(record.String)
	} else if form != plain {
		return "", false, nil
	}
	text, err = poll.Show(point, how, value, []byte(text))
	return text, true, err
}

// WritePoint implements input.Commander.
func (c *collector) WritePoint(ctx context.Context, device, point, text string, limits input.Limits) (string, error) {
	t, err := c.find(ctx, device, point, true)
	if err != nil {
		return "", err
	}
	// A server takes only its node's very type. The present value shows that also where the node has a derived one.
	kind := t.value.Value.Type()
	if kind == ua.TypeIDNull {
		if kind, err = builtInType(ctx, t.session, t.id); err != nil {
			return "", fmt.Errorf("%w: %s: %w", input.ErrNotSent, t.row.Address, err)
		}
	}
	scalar, err := parseScalar(kind, t.row, text)
	if err != nil {
		return "", err
	}
	written, _, _ := show(point, convert.Conversion{}, scalar)
	if raw, ok := new(big.Rat).SetString(written); ok && kind != ua.TypeIDString {
		written = poll.Scaling{Scale: t.row.Scale, Offset: t.row.Offset}.Scaled(raw)
	}
	if err := limits.Check(written); err != nil {
		return "", err
	}
	if err := cmp.Or(ctx.Err(), context.Cause(t.session.Alive())); err != nil {
		return "", fmt.Errorf("%w: %w", input.ErrNotSent, err)
	}
	answer, err := client.Call[*ua.WriteResponse](ctx, t.session, &ua.WriteRequest{NodesToWrite: []*ua.WriteValue{{
		NodeID: t.id, AttributeID: ua.AttributeIDValue, Value: &ua.DataValue{EncodingMask: ua.DataValueValue, Value: ua.MustVariant(scalar)},
	}}})
	switch {
	case err != nil:
		return "", err
	case len(answer.Results) != 1:
		return "", client.ErrMiscount
	case slices.Contains(unanswered, client.Code(answer.Results[0])):
		return "", fmt.Errorf("%s: the server has had no answer from its device: %w", t.row.Address, client.Status(answer.Results[0]))
	case client.IsBad(answer.Results[0]):
		return "", fmt.Errorf("%w: %s: %w", input.ErrRefused, t.row.Address, client.Status(answer.Results[0]))
	}
	return written, nil
}

// unanswered are the results of a write that may have reached the device behind the server all the same.
var unanswered = []ua.StatusCode{ua.StatusBadTimeout, ua.StatusBadCommunicationError, ua.StatusBadNoCommunication}

func builtInType(ctx context.Context, s *client.Session, node *ua.NodeID) (ua.TypeID, error) {
	values, err := s.Read(ctx, ua.AttributeIDDataType, node)
	if err != nil {
		return 0, err
	}
	if client.IsBad(values[0].Status) {
		return 0, whyMissing(values[0].Status)
	}
	if t, ok := values[0].Value.Value().(*ua.NodeID); ok && t.Namespace() == 0 && t.IntID() <= uint32(ua.TypeIDDateTime) {
		return ua.TypeID(t.IntID()), nil
	}
	return ua.TypeIDNull, nil
}

// integers has a zero of each type of whole number.
var integers = map[ua.TypeID]any{
	ua.TypeIDSByte: int8(0), ua.TypeIDInt16: int16(0), ua.TypeIDInt32: int32(0), ua.TypeIDInt64: int64(0),
	ua.TypeIDByte: uint8(0), ua.TypeIDUint16: uint16(0), ua.TypeIDUint32: uint32(0), ua.TypeIDUint64: uint64(0),
}

// parseScalar makes the raw value of a type from text in scaled units.
func parseScalar(kind ua.TypeID, row *points.Row, text string) (any, error) {
	bad := fmt.Errorf("%w: the node takes a %s", input.ErrBadValue, typeName(kind))
	switch kind {
	case ua.TypeIDString:
		return text, nil
	case ua.TypeIDBoolean:
		return poll.ParseBool(text)
	case ua.TypeIDDateTime:
		if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return t, nil
		}
		return nil, bad
	}
	if integers[kind] == nil && kind != ua.TypeIDFloat && kind != ua.TypeIDDouble {
		return nil, fmt.Errorf("%w: a value of the type %s cannot be written", input.ErrBadValue, typeName(kind))
	}
	raw, err := poll.Scaling{Scale: row.Scale, Offset: row.Offset}.Raw(text)
	if err != nil {
		return nil, err
	}
	switch kind {
	case ua.TypeIDFloat:
		if f, _ := raw.Float32(); !math.IsInf(float64(f), 0) {
			return f, nil
		}
	case ua.TypeIDDouble:
		if f, _ := raw.Float64(); !math.IsInf(f, 0) {
			return f, nil
		}
	default:
		whole, v := poll.Round(raw), reflect.New(reflect.TypeOf(integers[kind])).Elem()
		switch {
		case v.CanInt() && whole.IsInt64() && !v.OverflowInt(whole.Int64()):
			v.SetInt(whole.Int64())
		case v.CanUint() && whole.IsUint64() && !v.OverflowUint(whole.Uint64()):
			v.SetUint(whole.Uint64())
		default:
			return nil, bad
		}
		return v.Interface(), nil
	}
	return nil, bad
}

func typeName(kind ua.TypeID) string {
	return strings.Replace(strings.TrimPrefix(kind.String(), "TypeID"), "Uint", "UInt", 1)
}
