// Package client holds one session with an OPC UA server.
//
// It stands on gopcua's secure channel, and not on gopcua's Client. That one accepts any server's certificate, drops
// nodes in silence when it reconnects, and may then delete another client's subscription. A Session never reconnects
// and never sends a request twice: its user makes a new one.
package client

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
)

// The values of the key security.
const (
	Encrypt = "encrypt"
	Sign    = "sign"
	None    = "none"
)

// Options say how to reach a server, and whom to trust.
type Options struct {
	option.Files `yaml:"-"`

	URL         string          `yaml:"url" required:"true" help:"The server, as opc.tcp://HOST:4840. This host is used whatever name the server advertises."`
	Security    string          `yaml:"security" enum:"encrypt,sign,none" help:"Whether messages are signed and encrypted, only signed, or neither."`
	Policy      string          `yaml:"policy" enum:"Aes256_Sha256_RsaPss,Aes128_Sha256_RsaOaep,Basic256Sha256,Basic256,Basic128Rsa15" help:"The security policy. By default it is the strongest that the server offers, but never the outdated Basic256 or Basic128Rsa15."`
	Fingerprint []string        `yaml:"fingerprint" renew:"true" help:"SHA-256 fingerprint of the server's certificate, as edgespool opcua trust shows it. List two while a certificate is being replaced."`
	CA          option.Path     `yaml:"ca" holds:"authorities" help:"PEM or DER file of the authorities that sign the server's certificate, in place of a fingerprint. Revocation lists are not read."`
	ServerName  string          `yaml:"server_name" help:"With ca: the host name or application URI to expect in the server's certificate, if not the URL's host."`
	Cert        option.Path     `yaml:"cert" holds:"certificate" help:"PEM or DER file of the agent's own certificate. By default the agent makes one, and keeps it in the spool's folder."`
	Key         option.Path     `yaml:"key" holds:"key" help:"PEM or DER file of that certificate's RSA key."`
	Username    string          `yaml:"username" help:"User to log in as. Without it and user_cert, the login is anonymous."`
	Password    option.Secret   `yaml:"password" help:"That user's password."`
	UserCert    option.Path     `yaml:"user_cert" holds:"certificate" help:"PEM or DER file of a user's certificate to log in with, in place of a name and password."`
	UserKey     option.Path     `yaml:"user_key" holds:"key" help:"PEM or DER file of that certificate's RSA key."`
	Timeout     option.Duration `yaml:"timeout" help:"How long the server may take to answer, or a subscription may stay silent, before the agent connects anew."`

	// Folder is where the agent's own certificate is kept.
	Folder string `yaml:"-"`
}

// Defaults returns the options that hold where no key is given.
func Defaults() Options {
	return Options{Security: Encrypt, Timeout: option.Duration(10 * time.Second)}
}

func (o *Options) url() string {
	scheme, rest, _ := strings.Cut(option.WithScheme(o.URL, "opc.tcp"), "://")
	return strings.ToLower(scheme) + "://" + rest
}

// CheckURL tells what is wrong with the URL.
func (o *Options) CheckURL() error {
	switch u, err := url.Parse(o.url()); {
	case err != nil || u.Scheme != "opc.tcp" || u.Hostname() == "":
		return option.Faultf("url", "must be like opc.tcp://10.0.0.9:4840")
	case u.User != nil:
		return &option.Fault{Key: "url", Err: option.ErrAccountInURL}
	}
	return nil
}

// Validate names every fault that the declarations cannot express.
func (o *Options) Validate() error {
	faults := option.Faults{o.CheckURL()}
	faults.Refuse(o.Timeout < option.Duration(time.Second) || o.Timeout > option.Duration(10*time.Minute), "timeout", "must be from 1s to 10m")
	faults.Refuse(o.Security != None && !o.trusts(), "fingerprint",
		"is needed, or else ca, to tell the server from an impostor; `edgespool opcua trust URL` shows it. For a server without security, write security: none")
	faults.Refuse(o.Security == None && o.trusts(), "security", "none checks no certificate, so fingerprint and ca would have no effect")
	faults.Refuse(o.Security == None && o.Policy != "", "policy", "has no effect with security: none")
	faults.Refuse(o.ServerName != "" && o.CA == "", "server_name", "has no effect without ca")
	faults.Refuse(o.Password != "" && o.Username == "", "password", "needs a username")
	faults.Refuse(o.Username != "" && o.UserCert != "", "user_cert", "takes the place of username; give only one")
	for _, text := range o.Fingerprint {
		faults.Refuse(!isFingerprint(text), "fingerprint", "must have the 64 hexadecimal digits of a SHA-256 fingerprint; `edgespool opcua trust URL` shows it")
	}
	if o.CA != "" {
		_, err := o.authorities()
		faults = append(faults, err)
	}
	_, errOwn := o.loadIdentity("cert", o.Cert, "key", o.Key)
	_, errUser := o.loadIdentity("user_cert", o.UserCert, "user_key", o.UserKey)
	return errors.Join(append(faults, errOwn, errUser)...)
}

func (o *Options) trusts() bool { return len(o.Fingerprint) > 0 || o.CA != "" }
