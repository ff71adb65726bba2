package amqp

import (
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/fleet/dc3"
	"github.com/edgespool/edgespool/agent/fleet/rabbit"
	"github.com/edgespool/edgespool/agent/format"
	"github.com/edgespool/edgespool/agent/record"
)

// markBudget holds the series of some fifty thousand devices.
const markBudget = 16 << 20

// A decoder reads the messages of one queue.
type decoder struct {
	blocks record.Decoder
	shapes record.Shapes
	marked record.Memo[origin, record.Series]
}

type origin struct {
	sender fleet.Gateway
	series record.Series
}

func (d *decoder) block(m *amqp.Delivery, batch *record.Batch) error {
	sender, err := rabbit.SenderOf(m.RoutingKey)
	if err != nil {
		return err
	}
	if err := d.blocks.AppendForeign(batch, m.Body); err != nil {
		return fmt.Errorf("the message is no block of records that this version can read: %w", err)
	}
	d.marked.Budget = markBudget
	for i := range batch.Records {
		r := &batch.Records[i]
		marked, known := d.marked.Get(origin{sender, r.Series})
		if !known {
			marked = sender.Mark(r.Series)
			d.marked.Put(origin{sender, record.Series(strings.Clone(string(r.Series)))}, marked, 3*len(marked))
		}
		r.Series = marked
	}
	return nil
}

// state dates a report by our clock, which is the one that its time-out is judged by.
func (d *decoder) state(m *amqp.Delivery, batch *record.Batch) error {
	err := d.block(m, batch)
	for i := range batch.Records {
		batch.Records[i].Time = time.Now().UnixNano()
	}
	return err
}

func (d *decoder) value(m *amqp.Delivery, batch *record.Batch) error {
	return dc3.Decode(format.TrimBOM(m.Body), batch, &d.shapes)
}
