package doctor

import (
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/status"
)

// renewWithin leaves time for a visit.
const renewWithin = 30 * 24 * time.Hour

// checkCertificates looks at the server's certificate, and at those that the part's keys name.
func (site *Site) checkCertificates(out *report, part string, options any) {
	if c, _ := out.peer.Seen(); c != nil {
		out.checkDates("the server's certificate", c.NotBefore, c.NotAfter, option.ServerNotice)
	}
	for _, value := range settings(options) {
		if files, _ := value.Interface().(option.TLS); files.InsecureSkipVerify {
			out.note(Warning, "name the server's authority in tls.ca, and remove tls.insecure_skip_verify", "anyone on the way can pose as the server")
		}
	}
	for _, c := range site.Config.Certificates() {
		if c.Part == part {
			out.checkDates(string(c.File), c.From, c.Until, renewWithin)
		}
	}
}

func (out *report) checkDates(name string, from, until time.Time, notice time.Duration) {
	switch left := time.Until(until); {
	case time.Now().Before(from):
		out.note(Fault, "check this machine's clock", "%s is valid only from %s", name, status.LocalTime(from))
	case left <= 0:
		out.note(Fault, "renew it", "%s expired on %s", name, status.LocalTime(until))
	case left < notice:
		out.note(Warning, "renew it", "%s expires in %s", name, status.Roughly(left))
	default:
		out.note(OK, "", "%s is valid until %s", name, until.Local().Format(time.DateOnly))
	}
}
