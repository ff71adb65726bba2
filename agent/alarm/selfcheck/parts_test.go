package selfcheck

import (
	"errors"
	"testing"
	"time"

	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/record"
	"github.com/edgespool/edgespool/agent/status/warning"
)

func TestAStandingWarningIsOneAlertThroughARestart(t *testing.T) {
	s := newSite(t)
	raised := []warning.Warning{{Part: "input in", Key: "session", Text: "the broker keeps the session for 1h"}}
	s.Warnings = raised
	s.expect(minute, "raised needs_attention about=input in: session: the broker keeps the session for 1h")
	s.restart()
	s.Warnings = nil
	s.expect(10 * second)
	s.Warnings = raised
	s.expect(hour)
	s.Warnings = nil
	s.expect(minute, "cleared needs_attention")
}

func TestMessagesLostToAFullSpoolAreAnAlert(t *testing.T) {
	s := newSite(t)
	s.Inputs["in"] = Input{Lost: 32056}
	s.expect(minute, "raised messages_lost input=in: messages at QoS 0 lost while the spool took nothing: 32056")
	s.expect(hour, "cleared messages_lost")
}

func TestAGatewayIsSilentOnlyWhileTheCentreCanHear(t *testing.T) {
	s := newSite(t)
	everyone := &fleet.Summary{Total: 2, Online: 2}
	silence := func() {
		s.Gateways = &fleet.Summary{Total: 2, Online: 1, Silent: []fleet.SilentGateway{{Tenant: "acme", Name: "north", LastContact: s.now}}}
	}
	s.Gateways = everyone
	s.expect(minute)
	silence()
	s.Inputs["in"] = Input{FromGateways: true, Problem: errors.New("no broker")}
	s.expect(2 * minute)
	s.Inputs["in"] = Input{FromGateways: true}
	s.expect(30 * second)
	s.Gateways = everyone
	s.expect(minute)

	silence()
	s.expect(second, "raised gateway_silent gateway=acme/north")
	silent := s.Gateways
	s.restart()
	s.Gateways = nil
	s.expect(hour)
	s.Gateways = silent
	s.expect(hour)
	s.Gateways = everyone
	s.expect(minute, "cleared gateway_silent")
}

func TestACertificateIsAnAlertOnlyOnceItsRenewalIsLate(t *testing.T) {
	s := newSite(t)
	issue := func(life time.Duration) {
		s.Certificates = []option.Certificate{{Part: "sink db", File: "own.pem", From: s.now, Until: s.now.Add(life)}}
	}
	issue(hour)
	s.expect(47 * minute)
	s.expect(2*minute, "raised certificate_expiring file=own.pem: a certificate of sink db expires at 2026-03-04T01:00:00Z")
	s.expect(12*minute, "raised certificate_expired file=own.pem")

	// A boot with a clock that is not set neither raises nor clears anything.
	right := s.now
	s.now = time.Unix(0, 0)
	s.restart()
	s.expect(hour)
	s.now = right

	issue(10 * 365 * 24 * hour)
	if s.pass(minute); len(s.raisedAs) != 2 || s.raisedAs[0].State != record.Cleared || s.raisedAs[1].State != record.Cleared {
		t.Fatalf("the renewal gave %+v", s.raisedAs)
	}
	s.now = time.Unix(0, 0)
	s.expect(minute)
	s.now = s.Certificates[0].Until.Add(-30*24*hour - 2*minute)
	s.expect(minute)
	s.expect(2*minute, "raised certificate_expiring")
}

func TestAServersCertificateIsAnAlertInItsLastWeek(t *testing.T) {
	s := newSite(t)
	s.Certificates = []option.Certificate{{Part: "sink db", From: s.now.Add(-83 * 24 * hour), Until: s.now.Add(7*24*hour + 2*minute)}}
	s.expect(minute)
	s.expect(2*minute, "raised certificate_expiring server=sink db: the certificate of the server of sink db expires at")
	s.Certificates = nil
	s.expect(minute, "cleared certificate_expiring")
}
