package option

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// WithScheme trims a server's address, and makes a URL of one that is only a host, with or without its port.
func WithScheme(address, scheme string) string {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		return scheme + "://" + address
	}
	return address
}

// UnusedTLS is the fault of the key tls beside a URL that has none. schemes are those that do, as in "https://".
func UnusedTLS(schemes string) error {
	return Faultf("tls", "has no effect unless the url starts with %s", schemes)
}

// ErrAccountInURL is the fault of a URL with a login, for a server whose URLs have none by custom.
var ErrAccountInURL = errors.New("must not hold an account; use the keys username and password")

// ParseURL reads the key url, which has one of the schemes and no account. example shows the right form. The Fault never
// repeats the text, since any part of a mistyped URL may be a password.
func ParseURL(text, example string, schemes ...string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" || strings.Contains(u.Host, ",") {
		return nil, Faultf("url", "must look like %s", example)
	}
	if u.User != nil {
		return nil, &Fault{Key: "url", Err: ErrAccountInURL}
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return nil, Faultf("url", "the port must be from 1 to 65535")
	}
	return u, nil
}

// ParseHostURL is ParseURL for a URL that ends with its port. A bare host gets the first of the schemes.
func ParseHostURL(text, example string, schemes ...string) (*url.URL, error) {
	u, err := ParseURL(WithScheme(text, schemes[0]), example, schemes...)
	if err == nil && strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return nil, Faultf("url", "nothing may follow the port; it must look like %s", example)
	}
	return u, err
}
