package servers

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
)

// call returns the body of a 2xx reply. It keeps no connection, which a restart would break and a
// check for leaked goroutines would find.
func call(req *http.Request, config *tls.Config) ([]byte, error) {
	client := http.Client{Timeout: queryLimit, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: config}}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %q", resp.Status, body)
	}
	return body, err
}
