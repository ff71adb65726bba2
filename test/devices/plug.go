package devices

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	paho "github.com/eclipse/paho.mqtt.golang"
)

// PlayPlug answers commands as the Tasmota plug of this topic would, but for the value "hang". The function
// that it returns gives all that the plug has heard, as in "Power=ON Power=OFF".
func (c *Client) PlayPlug(topic string) func() string {
	c.t.Helper()
	heard := c.note("cmnd/"+topic+"/+", func(m paho.Message) string {
		command, value := path.Base(m.Topic()), string(m.Payload())
		answer := `{"Command":"Unknown"}`
		if command == "Power" {
			answer = fmt.Sprintf(`{"POWER":%q}`, cmp.Or(value, "OFF"))
		}
		if value != "hang" {
			c.paho.Publish("stat/"+topic+"/RESULT", 0, false, answer)
		}
		return command + "=" + value + " "
	})
	return func() string { return strings.TrimSpace(heard()) }
}
