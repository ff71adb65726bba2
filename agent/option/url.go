package option

import "strings"

// WithScheme trims a server's address, and makes a URL of one that is only a host, with or without its port.
func WithScheme(address, scheme string) string {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		return scheme + "://" + address
	}
	return address
}
