package option

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAServersCertificateExpiresOnlyIfANewConnectionStillShowsIt(t *testing.T) {
	const day = 24 * time.Hour
	synctest.Test(t, func(t *testing.T) {
		var (
			lasting, unverified Peer
			shown               atomic.Pointer[x509.Certificate]
			checks              atomic.Int32
		)
		renew := func() {
			shown.Store(&x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().Add(day)})
		}
		connect := func(p *Peer) {
			chain := []*x509.Certificate{shown.Load()}
			p.SawTLS(tls.ConnectionState{PeerCertificates: chain, VerifiedChains: [][]*x509.Certificate{chain}})
		}
		check := func(ctx context.Context) {
			checks.Add(1)
			connect(PeerOf(ctx))
		}
		expect := func(after time.Duration, expiring bool, mostChecks int32) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if got, n := lasting.Expiring(), checks.Swap(0); (got != nil) != expiring || n > mostChecks || unverified.Expiring() != nil {
				t.Fatalf("after %d checks it is %+v, and the unverified one %+v", n, got, unverified.Expiring())
			}
		}
		renew()
		connect(&lasting)
		unverified.SawTLS(tls.ConnectionState{PeerCertificates: []*x509.Certificate{shown.Load()}})
		go lasting.Watch(t.Context(), "sink db", check)
		go unverified.Watch(t.Context(), "sink other", check)

		expect(19*time.Hour, false, 0)
		expect(time.Hour, true, 6)
		// The lasting connection goes on showing the first certificate, even past its end.
		renew()
		expect(10*time.Minute, false, 1)
		expect(18*time.Hour, false, 0)
		expect(2*time.Hour, true, 7)
		renew()
		connect(&lasting)
		expect(time.Minute, false, 0)
	})
}
