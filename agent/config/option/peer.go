package option

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"sync"
	"time"

	"github.com/edgespool/edgespool/agent/internal/loop"
)

// A Peer collects what a server showed of itself. A connector finds it in the context.
type Peer struct {
	mu          sync.Mutex
	certificate *x509.Certificate
	// verified says that the connection depends on the certificate's dates.
	verified bool
	ahead    *time.Duration
	// expiring is set while the server still shows new connections a certificate whose renewal is late.
	expiring *Certificate
}

type peerKey struct{}

// Observe returns a context in which connectors report to p.
func (p *Peer) Observe(ctx context.Context) context.Context {
	return context.WithValue(ctx, peerKey{}, p)
}

// PeerOf returns nil if nobody observes.
func PeerOf(ctx context.Context) *Peer {
	p, _ := ctx.Value(peerKey{}).(*Peer)
	return p
}

// SawTLS notes the certificate of the peer's chain that expires first. p may be nil.
func (p *Peer) SawTLS(state tls.ConnectionState) {
	if p != nil && len(state.PeerCertificates) > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.certificate, p.verified = state.PeerCertificates[0], len(state.VerifiedChains) > 0
		if p.verified {
			// A chain expires with its earliest certificate, but any one of several chains will do.
			var ends []*x509.Certificate
			for _, chain := range state.VerifiedChains {
				ends = append(ends, slices.MinFunc(chain, byEnd))
			}
			p.certificate = slices.MaxFunc(ends, byEnd)
		}
	}
}

// SawClock notes the time that the peer has just given.
func (p *Peer) SawClock(theirs time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ahead = new(time.Until(theirs))
}

// Seen gives the certificate and how far the peer's clock is ahead of ours. Each is nil if the peer did not show it.
func (p *Peer) Seen() (certificate *x509.Certificate, ahead *time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.certificate, p.ahead
}

const (
	// ServerNotice is shorter than that of the agent's own files, as servers often renew only in the last month.
	ServerNotice            = 7 * 24 * time.Hour
	lookEvery, checkTimeout = 2 * time.Second, time.Minute
)

// Watch keeps Expiring up to date until ctx ends. An open or resumed connection goes on showing a certificate that the
// server has replaced. So once that seems due, and not before, check is called now and then to connect from scratch.
func (p *Peer) Watch(ctx context.Context, part string, check func(context.Context)) {
	var (
		checked Peer
		next    time.Time
	)
	loop.Every(ctx, lookEvery, func() {
		c, fresh := p.dates(part), checked.dates(part)
		if c.isDue() && (fresh == nil || fresh.isDue()) && !time.Now().Before(next) {
			checking, cancel := context.WithTimeout(checked.Observe(ctx), checkTimeout)
			check(checking)
			cancel()
			fresh, next = checked.dates(part), time.Now().Add(max(c.Until.Sub(c.Due())/32, time.Minute))
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.expiring = nil; c.isDue() && fresh.isDue() {
			p.expiring = fresh
		}
	})
}

// dates returns nil unless the peer has shown a certificate that was verified.
func (p *Peer) dates(part string) *Certificate {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.verified {
		return nil
	}
	return &Certificate{Part: part, From: p.certificate.NotBefore, Until: p.certificate.NotAfter}
}

// Expiring returns the server's certificate if its renewal is late, and otherwise nil.
func (p *Peer) Expiring() *Certificate {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.expiring
}
