package option

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// TLS is the `tls` key of a connector.
type TLS struct {
	CA                 Path   `yaml:"ca" help:"PEM file of the authorities that sign the peer's certificate. A listener then demands one from each client."`
	Cert               Path   `yaml:"cert" help:"PEM file of our own certificate."`
	Key                Path   `yaml:"key" help:"PEM file of that certificate's private key."`
	ServerName         string `yaml:"server_name" help:"Name to expect in the server's certificate, if not the URL's host."`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify" help:"Accept any server certificate."`
}

// Client reads the files and returns the settings for a connection to a server. Errors are Faults
// under the key "tls".
func (t TLS) Client() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName, InsecureSkipVerify: t.InsecureSkipVerify}
	if t.CA != "" {
		pem, err := os.ReadFile(string(t.CA))
		if err != nil {
			return nil, &Fault{Key: "tls.ca", Err: err}
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, Faultf("tls.ca", "%s holds no PEM certificate", t.CA)
		}
	}
	if (t.Cert == "") != (t.Key == "") {
		return nil, &Fault{Key: "tls", Err: errors.New("cert and key go together; give both")}
	}
	if t.Cert != "" {
		pair, err := tls.LoadX509KeyPair(string(t.Cert), string(t.Key))
		if err != nil {
			return nil, &Fault{Key: "tls.cert", Err: fmt.Errorf("load certificate and key: %w", err)}
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// Server is Client for a listener. It returns nil if no key of t is set.
func (t TLS) Server() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	if t.Cert == "" {
		return nil, Faultf("tls", "a listener needs cert and key")
	}
	config, err := t.Client()
	if err == nil && config.RootCAs != nil {
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	}
	return config, err
}
