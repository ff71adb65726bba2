package selfcheck

import (
	"fmt"
	"time"

	"github.com/edgespool/edgespool/agent/record"
)

func (w *Watcher) checkCertificates(f *Facts) {
	for _, c := range f.Certificates {
		tag, name, text := "file", string(c.File), "a certificate of %s %s at %s; replace the file, which needs no reload"
		if c.File == "" {
			tag, name, text = "server", c.Part, "the certificate of the server of %s %s at %s; have it renewed there"
		}
		expiring, expired := key{certificateExpiring, tag, name}, key{certificateExpired, tag, name}
		message := func(verb string) func() string {
			return func() string {
				return fmt.Sprintf(text, c.Part, verb, c.Until.UTC().Format(time.RFC3339))
			}
		}
		switch {
		case w.now.Before(c.From):
			// The clock has not been set, so it tells nothing.
			w.keep(expiring)
			w.keep(expired)
		case w.now.After(c.Until):
			w.keep(expiring)
			w.raiseAfter(expired, 0, record.Critical, message("expired"))
		case w.now.After(c.Due()):
			w.raiseAfter(expiring, 0, record.Warning, message("expires"))
		}
	}
	// Two parts may use one file, and its alert stands until both have the new one.
	for _, name := range []string{certificateExpiring, certificateExpired} {
		w.forUnchecked(name, func(k key) { w.clearAfter(k, "it has been renewed, or is no longer used") })
	}
}
