package status

import (
	"fmt"
	"io"
	"maps"
	"slices"
)

func (a *Agent) writeCertificateMetrics(out io.Writer) {
	const expiry, due = "edgespool_certificate_expiry_timestamp_seconds", "edgespool_certificate_due_timestamp_seconds"
	certificates := a.Config.Certificates()
	writeFamily(out, expiry, "gauge", "When a file of certificates that is in use expires.")
	for _, c := range certificates {
		fmt.Fprintf(out, "%s{%s,%s} %d\n", expiry, label("part", c.Part), label("file", string(c.File)), c.Until.Unix())
	}
	writeFamily(out, due, "gauge", "From when its renewal is late.")
	for _, c := range certificates {
		fmt.Fprintf(out, "%s{%s,%s} %d\n", due, label("part", c.Part), label("file", string(c.File)), c.Due().Unix())
	}

	const seen = "edgespool_server_certificate_expiry_timestamp_seconds"
	writeFamily(out, seen, "gauge", "When the certificate expires that a server showed at the last connection.")
	for _, part := range slices.Sorted(maps.Keys(a.Servers)) {
		if c, _ := a.Servers[part].Seen(); c != nil {
			fmt.Fprintf(out, "%s{%s} %d\n", seen, label("part", part), c.NotAfter.Unix())
		}
	}
}
