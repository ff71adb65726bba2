package servers

// Client returns the path of a client program that scripts/fetch-servers provides under name.
func Client(t TB, name, program string) string {
	t.Helper()
	return fetched(t, name, program)
}
