package link

import (
	"context"
	"fmt"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet/link"
	"github.com/edgespool/edgespool/agent/record"
)

// Fetch implements fleet.Files, for one goroutine.
func (u *uplink) Fetch(ctx context.Context, name string, limit int) (file []byte, err error) {
	c, err := u.connection(ctx)
	if err != nil {
		return nil, err
	}
	for {
		part, err := c.fetchPart(ctx, name, len(file))
		switch file = append(file, part.Data...); {
		case err != nil:
			return nil, fmt.Errorf("the download of %s is incomplete: %w", name, err)
		case part.Outcome == link.Denied:
			return nil, fmt.Errorf("%s does not give %s: %.200q", c.host, name, part.Data)
		case len(file) > limit:
			return nil, fmt.Errorf("%s is larger than %v", name, option.Size(limit))
		case part.Outcome == link.Last:
			return file, nil
		}
	}
}

func (c *conn) fetchPart(ctx context.Context, name string, offset int) (link.Part, error) {
	c.requests++
	request := link.Request{Number: c.requests, Offset: int64(offset), Name: name}
	if err := c.send(link.Fetch, func(*record.StreamEncoder) []byte { return request.Encode() }, nil); err != nil {
		return link.Part{}, err
	}
	// The request waits behind the records that are under way, and for as long as the centre's spool is full.
	patience := time.NewTimer(4 * c.timeout)
	defer patience.Stop()
	for {
		select {
		case part := <-c.parts:
			if part.Number == request.Number {
				return part, nil
			}
		case <-patience.C:
			return link.Part{}, fmt.Errorf("no answer from %s for %v", c.host, 4*c.timeout)
		case <-c.open.Done():
			return link.Part{}, context.Cause(c.open)
		case <-ctx.Done():
			return link.Part{}, ctx.Err()
		}
	}
}

// takePart never waits. A part that nobody has taken is the answer to a request that was given up.
func (c *conn) takePart(body []byte) error {
	part, err := link.DecodePart(body)
	if err == nil {
		select {
		case <-c.parts:
		default:
		}
		c.parts <- part
	}
	return err
}
