package option

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
)

// TLS is the `tls` key of a connector.
type TLS struct {
	Files `yaml:"-"`

	CA                 Path   `yaml:"ca" holds:"authorities" help:"PEM file of the authorities that sign the other side's certificate. Where the agent is the server, it then demands a certificate from each client."`
	Cert               Path   `yaml:"cert" holds:"certificate" help:"PEM file of the agent's own certificate."`
	Key                Path   `yaml:"key" holds:"key" help:"PEM file of that certificate's private key."`
	ServerName         string `yaml:"server_name" help:"Name to expect in the server's certificate, if not the URL's host."`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify" help:"Accept any server certificate."`
	ALPN               string `yaml:"alpn" help:"Protocol to ask for in the handshake, where a server needs that. AWS IoT Core on port 443 needs x-amzn-mqtt-ca."`
}

// Client reads the files and returns the settings for a connection to a server. Errors are Faults
// under the key "tls".
func (t TLS) Client() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName, InsecureSkipVerify: t.InsecureSkipVerify}
	if t.ALPN != "" {
		if len(t.ALPN) > 255 || strings.ContainsAny(t.ALPN, ", \t\r\n") {
			return nil, Faultf("tls.alpn", "is one protocol's name of up to 255 bytes, such as mqtt")
		}
		config.NextProtos = []string{t.ALPN}
	}
	if t.CA != "" {
		authorities, err := t.ReadPEM(t.CA)
		if err != nil {
			return nil, &Fault{Key: "tls.ca", Err: err}
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, Faultf("tls.ca", "%s holds no PEM certificate", t.CA)
		}
	}
	if (t.Cert == "") != (t.Key == "") {
		return nil, &Fault{Key: "tls", Err: errors.New("cert and key go together; give both")}
	}
	if t.Cert != "" {
		pair, err := t.pair()
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (t TLS) pair() (tls.Certificate, error) {
	chain, err := t.ReadPEM(t.Cert)
	if err != nil {
		return tls.Certificate{}, &Fault{Key: "tls.cert", Err: err}
	}
	key, err := t.ReadPEM(t.Key)
	if err != nil {
		return tls.Certificate{}, &Fault{Key: "tls.key", Err: err}
	}
	pair, err := tls.X509KeyPair(chain, key)
	switch {
	case err != nil && encrypted.Match(key):
		return pair, Faultf("tls.key", "%s has a passphrase; remove it with: openssl pkey -in FILE -out NEW", t.Key)
	case err != nil:
		return pair, &Fault{Key: "tls.cert", Err: fmt.Errorf("load certificate and key: %w", err)}
	}
	return pair, nil
}

var encrypted = regexp.MustCompile(`BEGIN ENCRYPTED PRIVATE KEY|Proc-Type: 4,ENCRYPTED`)

// Server is Client for a listener. It returns nil if no key of t is set.
func (t TLS) Server() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	if t.Cert == "" {
		return nil, Faultf("tls", "a listener needs cert and key")
	}
	if t.ServerName != "" || t.InsecureSkipVerify || t.ALPN != "" {
		return nil, Faultf("tls", "alpn, server_name and insecure_skip_verify are for clients; a listener takes cert, key and ca")
	}
	config, err := t.Client()
	if err == nil && config.RootCAs != nil {
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	}
	return config, err
}

// Handshake puts TLS on a connection to host, and tells a check by `doctor` of the server's certificate.
func Handshake(ctx context.Context, conn net.Conn, config *tls.Config, host string) (net.Conn, error) {
	config = config.Clone()
	config.ServerName = cmp.Or(config.ServerName, host)
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	PeerOf(ctx).SawTLS(secured.ConnectionState())
	return secured, nil
}
