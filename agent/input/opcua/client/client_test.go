package client

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/test/servers"
)

var namespaces = []string{"http://opcfoundation.org/UA/", "urn:a;b", "http://plc/%20"}

func TestAddressesInTheirUsualSpellings(t *testing.T) {
	for text, want := range map[string]string{
		"i=2258": "i=2258", " NS = 2 ; I = 7 ": "ns=2;i=7", `ns=3;s="DB 1"."a;b"`: `ns=3;s="DB 1"."a;b"`,
		"nsu=urn:a%3Bb;s=x": "ns=1;s=x", "nsu=http://plc/%20;b=AP8=": "ns=2;b=AP8=",
		"ns=65536;i=1": "", "ns=2;i=x": "", "ns=2;s=": "", "Speed": "", "ns=1;g=12": "",
	} {
		got := ""
		if a, err := ParseAddress(text); err == nil {
			node, _ := a.Resolve(namespaces)
			got = node.String()
		}
		if got != want {
			t.Errorf("%q is %q, want %q", text, got, want)
		}
	}
}

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"i=1", "ns=2;s=a;b", "nsu=urn:a%3Bb;b=AP8=", "ns=1;g=72962B91-FA75-4AE6-8D28-B404DC7DAF63"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := ParseAddress(text)
		if err != nil {
			return
		}
		if again, err := ParseAddress(a.String()); err != nil || !again.In(1).Equal(a.In(1)) {
			t.Errorf("%q is printed as %q: %v", text, a, err)
		}
	})
}

func TestPatternsMatchLevelByLevel(t *testing.T) {
	for _, tc := range []struct {
		pattern, path string
		want          bool
	}{
		{"Line1/*", "Line1/Speed", true}, {"Line1/*", "Line1/Motor/Speed", false}, {"/Objects/Line*/**", "Line2/Motor/Speed", true},
		{"**/Speed", "Speed", true}, {"**/Speed", "a/Speed/b/Speed", true}, {"**/Speed", "a/Speed/b", false}, {"a/**/**/b", "a/b", true},
		{"**", "Server/State", false}, {"Server/*", "Server/State", true},
	} {
		rests, ended := [][]string{SplitPattern(tc.pattern)}, false
		for name := range strings.SplitSeq(tc.path, "/") {
			rests, ended = step(rests, name, name == "Server")
		}
		if ended != tc.want {
			t.Errorf("%+v", tc)
		}
	}
}

func endpoint(mode ua.MessageSecurityMode, policy, loginPolicy string) *ua.EndpointDescription {
	return &ua.EndpointDescription{SecurityMode: mode, SecurityPolicyURI: ua.SecurityPolicyURIPrefix + policy,
		UserIdentityTokens: []*ua.UserTokenPolicy{{TokenType: ua.UserTokenTypeUserName, SecurityPolicyURI: loginPolicy}}}
}

func TestTheChoiceOfSecurityIsCheckedOnTheSecureChannel(t *testing.T) {
	o := Options{Security: Sign, Username: "engineer"}
	strong, fair := endpoint(modes[Sign], policies[0], ""), endpoint(modes[Sign], policies[2], "")
	weakLogin := endpoint(modes[Sign], policies[0], ua.SecurityPolicyURIBasic128Rsa15)
	both := []*ua.EndpointDescription{fair, strong}
	if o.misled(strong, both) || o.misled(fair, nil) || o.misled(fair, both[:1]) {
		t.Error("an honest server is refused")
	}
	if !o.misled(fair, both) || !o.misled(weakLogin, both) {
		t.Error("a weaker choice goes unnoticed")
	}
}

func TestACertificateWithANegativeSerialNumberAndAChainIsTrusted(t *testing.T) {
	own, err := (&Options{Folder: t.TempDir()}).Identity()
	if err != nil {
		t.Fatal(err)
	}
	leaf := bytes.Clone(own.Certificate.Raw)
	// The serial number's tag and length follow the version.
	version := []byte{0xa0, 3, 2, 1, 2}
	serial := leaf[bytes.Index(leaf, version)+len(version)+2:]
	serial[0] = 0x80
	chain := append(bytes.Clone(leaf), own.Certificate.Raw...)
	o := Options{Fingerprint: []string{fmt.Sprintf("%x", sha256.Sum256(leaf))}}
	if err := o.verify(chain); err != nil {
		t.Error(err)
	}
	if !bytes.Equal(leafOf(chain), leaf) {
		t.Error("a login would sign more than the server's own certificate")
	}
}

func TestNoWeakerSecurityIsChosenUnasked(t *testing.T) {
	weak := []*ua.EndpointDescription{
		endpoint(modes[None], "None", ""), endpoint(modes[Encrypt], "Basic128Rsa15", ""), endpoint(modes[Sign], "Basic256Sha256", ua.SecurityPolicyURINone),
	}
	for security, want := range map[string]string{Encrypt: "{security: encrypt, policy: Basic128Rsa15}", Sign: "overheard"} {
		o := Options{Security: security, Username: "engineer"}
		if _, err := o.chooseEndpoint(weak); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", security, err)
		}
	}
}

func TestASessionOutlastsNewKeysButNotANewCertificate(t *testing.T) {
	t.Parallel()
	server, o := servers.StartAsyncua(t), Defaults()
	o.URL, o.Fingerprint, o.Folder = server.URL, []string{server.Fingerprint}, t.TempDir()
	o.Username, o.Password, o.Timeout = servers.OPCUAUser, servers.OPCUAPassword, option.Duration(time.Minute)
	s, err := o.Connect(t.Context(), "test")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for range 2 {
		if err := s.channel.secure.Renew(t.Context()); err != nil {
			t.Fatal(err)
		}
		if _, err := s.ReadNamespaces(t.Context()); err != nil {
			t.Fatalf("under new keys: %v", err)
		}
	}

	other, err := o.Identity()
	if err != nil {
		t.Fatal(err)
	}
	s.channel.config.RemoteCertificate = other.Certificate.Raw // As the library does for a renewal that names it.
	if _, err := s.ReadNamespaces(t.Context()); !errors.Is(err, errImpostor) || s.Alive().Err() == nil {
		t.Errorf("the session goes on with another certificate: %v", err)
	}
}

// doctor has a remedy of its own for the errors of x509, which names keys that this input lacks.
func TestAnUnknownAuthorityIsNoFaultOfTLS(t *testing.T) {
	server, err := (&Options{Folder: t.TempDir()}).Identity()
	if err != nil {
		t.Fatal(err)
	}
	o := Options{CA: option.Path(servers.NewCerts(t).CAFile)}
	err = o.verify(server.Certificate.Raw)
	if err == nil || !strings.Contains(err.Error(), "; check ca ") || errors.As(err, new(x509.UnknownAuthorityError)) {
		t.Errorf("got %#v", err)
	}
}
