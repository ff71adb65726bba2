package servers

import (
	"crypto/tls"
	"errors"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// connect logs in with a lasting session and tells whether the broker already had it.
func connect(url, password string, config *tls.Config) (sessionPresent bool, err error) {
	c := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(url).SetClientID("test").SetCleanSession(false).
		SetProtocolVersion(4).SetAutoReconnect(false).SetUsername("ann").SetPassword(password).SetTLSConfig(config))
	token := c.Connect()
	if !token.WaitTimeout(time.Minute) {
		return false, errors.New("no answer")
	}
	if token.Error() != nil {
		return false, token.Error()
	}
	defer c.Disconnect(1000)
	// Mosquitto saves no session that is empty.
	c.Subscribe("a", 1, nil).Wait()
	return token.(*mqtt.ConnectToken).SessionPresent(), nil
}

func TestMosquittoKeepsSessionsOverStopButNotOverKill(t *testing.T) {
	m := StartMosquitto(t, MosquittoOptions{Persistence: true})
	wantSession := func(when string, want bool) {
		t.Helper()
		if got, err := connect(m.URL, "", nil); err != nil || got != want {
			t.Fatalf("%s: session present = %v, %v; want %v", when, got, err, want)
		}
	}
	wantSession("at first", false)
	m.Kill()
	m.Start(t)
	wantSession("after Kill", false)
	m.Stop(t)
	if accepting(m.Addr) == nil {
		t.Fatal("the broker listens after Stop")
	}
	m.Start(t)
	wantSession("after Stop", true)
}

func TestMosquittoDemandsPasswordAndCertificateOnEveryListener(t *testing.T) {
	for name, webSocket := range map[string]bool{"tcp": false, "websocket": true} {
		t.Run(name, func(t *testing.T) {
			certs := NewCerts(t)
			m := StartMosquitto(t, MosquittoOptions{
				Users: map[string]string{"ann": "secret"}, TLS: certs, RequireClientCert: true, WebSocket: webSocket,
			})
			plain, secure := m.URL, m.TLSURL
			if webSocket {
				plain, secure = m.WSURL, m.WSSURL
			}
			for _, url := range []string{plain, secure} {
				if _, err := connect(url, "secret", certs.ClientTLS()); err != nil {
					t.Errorf("%s: %v\n%s", url, err, m.Log())
				}
				if _, err := connect(url, "wrong", certs.ClientTLS()); err == nil {
					t.Errorf("%s took a wrong password", url)
				}
			}
			if _, err := connect(secure, "secret", &tls.Config{RootCAs: certs.pool()}); err == nil {
				t.Errorf("%s took a client without a certificate", secure)
			}
		})
	}
}
