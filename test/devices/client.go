package devices

import (
	"strings"
	"sync"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/edgespool/edgespool/test/agentproc"
)

// A Client is one MQTT connection, which is not renewed.
type Client struct {
	t    *testing.T
	paho paho.Client
}

// Connect returns a client that lasts until the test ends. The URL may hold a login.
func Connect(t *testing.T, url string) *Client {
	t.Helper()
	c := &Client{t, paho.NewClient(paho.NewClientOptions().AddBroker(url).SetAutoReconnect(false))}
	c.wait(c.paho.Connect())
	t.Cleanup(func() { c.paho.Disconnect(0) })
	return c
}

func (c *Client) wait(token paho.Token) {
	c.t.Helper()
	if !token.WaitTimeout(agentproc.Patience) || token.Error() != nil {
		c.t.Fatalf("the test's own client failed: %v", token.Error())
	}
}

// Publish returns once the broker has confirmed the payload, a string or bytes.
func (c *Client) Publish(topic string, payload any) {
	c.t.Helper()
	c.wait(c.Offer(topic, payload))
}

// Offer is Publish without the wait.
func (c *Client) Offer(topic string, payload any) paho.Token {
	return c.paho.Publish(topic, 1, false, payload)
}

// Listen subscribes, and returns a function that gives the messages so far, each as a line of topic and payload.
func (c *Client) Listen(filter string) func() string {
	c.t.Helper()
	return c.note(filter, func(m paho.Message) string { return m.Topic() + " " + string(m.Payload()) + "\n" })
}

// note subscribes, and gathers what handle returns.
func (c *Client) note(filter string, handle func(paho.Message) string) func() string {
	c.t.Helper()
	var (
		mu    sync.Mutex
		notes strings.Builder
	)
	c.wait(c.paho.Subscribe(filter, 1, func(_ paho.Client, m paho.Message) {
		mu.Lock()
		defer mu.Unlock()
		notes.WriteString(handle(m))
	}))
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return notes.String()
	}
}
