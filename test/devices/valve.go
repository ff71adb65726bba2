package devices

import (
	"encoding/json"
	"fmt"

	paho "github.com/eclipse/paho.mqtt.golang"
)

// PlayValve takes {"id": ID, "position": N} on valves/NAME/set, and answers on valves/NAME/done, first with the
// late answer to another command. It jams at 13.
func (c *Client) PlayValve(name string) {
	c.t.Helper()
	c.note("valves/"+name+"/set", func(m paho.Message) string {
		var command struct {
			ID       string
			Position float64
		}
		_ = json.Unmarshal(m.Payload(), &command) // Or else no answer has its id.
		answer := fmt.Sprintf(`{"at": %v, "id": %q}`, command.Position, command.ID)
		if command.Position == 13 {
			answer = fmt.Sprintf(`{"error": "jammed", "id": %q}`, command.ID)
		}
		c.paho.Publish("valves/"+name+"/done", 0, false, `{"at": -1, "id": "an-earlier-one"}`)
		c.paho.Publish("valves/"+name+"/done", 0, false, answer)
		return ""
	})
}
