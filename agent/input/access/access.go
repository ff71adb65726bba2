// Package access decides who may use a listener.
package access

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/bcrypt"

	"github.com/edgespool/edgespool/agent/config/option"
)

// Options are the keys that every listener has, inline.
type Options struct {
	Users          map[string]option.Secret `yaml:"users" help:"Names with their passwords, each as plain text or a bcrypt hash, which htpasswd -nB NAME makes."`
	AllowAnonymous bool                     `yaml:"allow_anonymous" help:"Let clients in without a password, even from other machines. Beside a list of names, it lets in only clients that give no name."`
}

// Validate checks the users.
func (o Options) Validate() error {
	var faults option.Faults
	for name, password := range o.Users {
		faults.Refuse(name == "", "users", "a user needs a name")
		faults = append(faults, ValidatePassword("users."+name, password))
	}
	return errors.Join(faults...)
}

// ValidatePassword checks the password or hash under key.
func ValidatePassword(key string, password option.Secret) error {
	switch {
	case password == "":
		return option.Faultf(key, "the password is empty")
	case IsHash(password):
		const hashLength = 60
		if _, err := bcrypt.Cost([]byte(password)); err != nil || len(password) != hashLength {
			return option.Faultf(key, "starts like a bcrypt hash, but is not a whole one")
		}
	case hasPrefix(password, "$6$", "$7$", "$argon2"):
		return option.Faultf(key, "is a kind of hash that is not supported; give a bcrypt hash or the password")
	}
	return nil
}

// ValidateListen checks the address under key. Other machines may reach it only if Options say who.
func (o Options) ValidateListen(key, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return option.Faultf(key, "want HOST:PORT or :PORT, got %q", address)
	}
	if !IsLoopback(host) && !o.Explicit() {
		return option.Faultf(key, "other machines can reach %s; add users, or set allow_anonymous: true", address)
	}
	return nil
}

// Explicit reports whether the options list users or allow anonymous clients. If not, only this machine may connect.
func (o Options) Explicit() bool { return len(o.Users) > 0 || o.AllowAnonymous }

// IsLoopback says whether host can only mean this machine.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// IsHash says whether a password is given as its bcrypt hash.
func IsHash(password option.Secret) bool { return hasPrefix(password, "$2a$", "$2b$", "$2y$") }

func hasPrefix(password option.Secret, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(string(password), prefix) })
}
