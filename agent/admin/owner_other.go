//go:build !unix

package admin

// asOwner has nothing to do where new files inherit the rights of their folder.
func asOwner(_ string, f func() error) error { return f() }
