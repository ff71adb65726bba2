package client

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/edgespool/edgespool/agent/config/option"
)

// Fingerprint is the SHA-256 digest of a certificate, as the key fingerprint takes it.
func Fingerprint(c *x509.Certificate) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(c.Raw)) }

// digitsOf drops what the tools that print a fingerprint put around and between its digits.
func digitsOf(fingerprint string) string {
	return strings.NewReplacer("sha256", "", "sha-256", "", ":", "", " ", "", "-", "").Replace(strings.ToLower(fingerprint))
}

func isFingerprint(text string) bool {
	digest, err := hex.DecodeString(digitsOf(text))
	return err == nil && len(digest) == sha256.Size
}

func (o *Options) authorities() (*x509.CertPool, error) {
	certificates, err := o.ReadCertificates(o.CA)
	if err != nil {
		return nil, &option.Fault{Key: "ca", Err: err}
	}
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(c)
	}
	return pool, nil
}

// ParseChain reads the certificate that a server has sent, which those of its authorities may follow.
func ParseChain(der []byte) ([]*x509.Certificate, error) {
	chain, err := x509.ParseCertificates(der)
	if err != nil {
		return nil, fmt.Errorf("the server's certificate cannot be read (%w); make a new one on the server", err)
	}
	if len(chain) == 0 {
		return nil, errors.New("the server has sent no certificate")
	}
	return chain, nil
}

// verify accepts a server's certificate by its fingerprint, whatever its dates and names, or else by an authority.
func (o *Options) verify(der []byte) error {
	chain, err := ParseChain(der)
	if err != nil {
		return err
	}
	leaf, fingerprint := chain[0], Fingerprint(chain[0])
	if slices.ContainsFunc(o.Fingerprint, func(text string) bool { return digitsOf(text) == digitsOf(fingerprint) }) {
		return nil
	}
	if o.CA == "" {
		return fmt.Errorf("the server's certificate is not the trusted one; if it was replaced, compare it with the one on the server and set fingerprint to %s", fingerprint)
	}
	check := x509.VerifyOptions{Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	if check.Roots, err = o.authorities(); err != nil {
		return err
	}
	for _, c := range chain[1:] {
		check.Intermediates.AddCert(c)
	}
	if _, err := leaf.Verify(check); err != nil {
		// For a wrapped error, doctor would name the keys of TLS.
		return fmt.Errorf("the server's certificate is not trusted (%s); check ca and this machine's clock, or set fingerprint to %s", err.Error(), fingerprint)
	}
	u, err := url.Parse(o.url())
	if err != nil {
		return err
	}
	name, names := cmp.Or(o.ServerName, u.Hostname()), slices.Clone(leaf.DNSNames)
	for _, uri := range leaf.URIs {
		names = append(names, uri.String())
	}
	if !slices.Contains(names, name) && leaf.VerifyHostname(name) != nil {
		return fmt.Errorf("the server's certificate is not for %s; if it is the right server, set server_name to one of %q", name, names)
	}
	return nil
}

// leafOf returns the first certificate of a chain, which alone goes into the signatures of a login. The library appends to it.
func leafOf(der []byte) []byte {
	if chain, err := ParseChain(der); err == nil {
		der = chain[0].Raw
	}
	return slices.Clip(der)
}

// sameCertificate reports whether two chains begin with one certificate.
func sameCertificate(a, b []byte) bool {
	first, errFirst := ParseChain(a)
	second, errSecond := ParseChain(b)
	return errFirst == nil && errSecond == nil && first[0].Equal(second[0])
}
