package coap

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/pion/dtls/v3"
	"github.com/pion/dtls/v3/pkg/protocol"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"
	"github.com/pion/dtls/v3/pkg/protocol/recordlayer"
	"github.com/pion/logging"

	"github.com/edgespool/edgespool/agent/input/accept"
	"github.com/edgespool/edgespool/agent/input/listener"
)

const (
	// maxRequest is the buffer of each session: well above what crosses a link unfragmented.
	maxRequest = 2 << 10
	// maxHandshakes bounds the memory of a fleet that comes back all at once.
	maxHandshakes = 256
)

// sessions shares the socket among DTLS sessions. pion's own listener queues without a bound, and ignores a device that
// restarts and begins a new handshake from the same port.
type sessions struct {
	*server
	psk bool

	mu sync.Mutex
	// An address can be in both maps: its old session lasts until the new handshake succeeds.
	established, handshaking map[netip.AddrPort]*pipe
}

func newSessions(s *server, psk bool) *sessions {
	return &sessions{server: s, psk: psk, established: map[netip.AddrPort]*pipe{}, handshaking: map[netip.AddrPort]*pipe{}}
}

func (ss *sessions) handshakeOptions() []dtls.ServerOption {
	keys := ss.Gate.Keys()
	options := []dtls.ServerOption{dtls.WithLoggerFactory(&logging.DefaultLoggerFactory{Writer: io.Discard})}
	// CoAP makes the CCM_8 suites mandatory, and pion leaves them out unless asked.
	if ss.psk {
		options = append(options, dtls.WithPSK(func(identity []byte) ([]byte, error) {
			if key, known := keys.Users[string(identity)]; known {
				return []byte(key), nil
			}
			// An unknown name fails just as a wrong key does.
			return []byte(rand.Text()), nil
		}), dtls.WithCipherSuites(
			dtls.TLS_PSK_WITH_AES_128_GCM_SHA256, dtls.TLS_PSK_WITH_AES_128_CCM, dtls.TLS_PSK_WITH_AES_128_CCM_8,
			dtls.TLS_PSK_WITH_CHACHA20_POLY1305_SHA256,
		))
	} else {
		options = append(options, dtls.WithCertificates(keys.TLS.Certificates...), dtls.WithCipherSuites(
			dtls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, dtls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
			dtls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, dtls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
			dtls.TLS_ECDHE_ECDSA_WITH_AES_128_CCM, dtls.TLS_ECDHE_ECDSA_WITH_AES_128_CCM_8,
			dtls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, dtls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
		))
		if keys.TLS.ClientCAs != nil {
			options = append(options, dtls.WithClientCAs(keys.TLS.ClientCAs), dtls.WithClientAuth(dtls.RequireAndVerifyClientCert))
		}
	}
	return options
}

// receive hands a datagram to the sessions of its address. It never waits.
func (ss *sessions) receive(ctx context.Context, from netip.AddrPort, datagram []byte) {
	var record recordlayer.Header
	if record.Unmarshal(datagram) != nil || len(datagram) <= recordlayer.FixedHeaderSize {
		ss.Note("protocol_errors", "this port takes only DTLS", "from", from.Addr().Unmap())
		return
	}
	hello := record.Epoch == 0 && record.ContentType == protocol.ContentTypeHandshake &&
		handshake.Type(datagram[recordlayer.FixedHeaderSize]) == handshake.TypeClientHello

	ss.mu.Lock()
	defer ss.mu.Unlock()
	established, handshaking := ss.established[from], ss.handshaking[from]
	if hello && handshaking == nil {
		if len(ss.handshaking) >= maxHandshakes && !ss.abandonStaleHandshake() {
			ss.Note("handshakes_deferred", "many clients are shaking hands, so one has to ask again", "from", from.Addr().Unmap())
			return
		}
		handshaking = newPipe(ss.server, from)
		ss.handshaking[from] = handshaking
		ss.workers.Go(func() { ss.handshake(ctx, handshaking) })
	}
	// An encrypted record may be for either; the other cannot read it, and drops it.
	if handshaking != nil {
		handshaking.deliver(datagram)
	}
	// A client repeats its last flight, partly in the clear, if it has missed our answer to it.
	if established != nil && (record.Epoch > 0 || handshaking == nil && record.ContentType != protocol.ContentTypeAlert) {
		established.deliver(datagram)
	}
}

// abandonStaleHandshake keeps clients with a wrong key, which never finish, from holding up the others.
func (ss *sessions) abandonStaleHandshake() bool {
	stale := time.Now().Add(-ss.Timeout / 4)
	for address, link := range ss.handshaking {
		if link.began.Before(stale) {
			delete(ss.handshaking, address)
			link.end()
			return true
		}
	}
	return false
}

func (ss *sessions) handshake(ctx context.Context, link *pipe) {
	conn, err := dtls.ServerWithOptions(link, net.UDPAddrFromAddrPort(link.address), ss.handshakeOptions()...)
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, ss.Timeout)
		err = conn.HandshakeContext(limited)
		cancel()
	}
	ss.endHandshake(link, err == nil)
	if err == nil {
		ss.serve(ctx, link, conn)
	} else if ctx.Err() == nil {
		accept.HandshakeFailed(ss.Env, "from", link.address.Addr().Unmap(), "error", err)
	}
	if conn != nil {
		_ = conn.Close()
	}
	_ = link.Close()
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.established[link.address] == link {
		delete(ss.established, link.address)
	}
}

// endHandshake admits or drops a client. UDP clients vanish without a word, so at max_clients the longest silent one makes room.
func (ss *sessions) endHandshake(link *pipe, succeeded bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.handshaking[link.address] == link {
		delete(ss.handshaking, link.address)
	}
	if !succeeded {
		return
	}
	old := ss.established[link.address]
	if old == nil && len(ss.established) >= ss.Options.MaxClients {
		for _, other := range ss.established {
			if old == nil || other.heard.Before(old.heard) {
				old = other
			}
		}
		ss.Note("sessions_evicted", "max_clients have sessions, so the longest silent one is ended", "from", old.address.Addr().Unmap())
	}
	if old != nil {
		delete(ss.established, old.address)
		old.end()
	}
	ss.established[link.address] = link
}

// serve answers a session's requests. Those that come meanwhile wait in its pipe.
func (ss *sessions) serve(ctx context.Context, link *pipe, conn *dtls.Conn) {
	p := newPeer(link.address)
	p.secure, p.interrupt = true, listener.Interrupter(conn)
	if state, ok := conn.ConnectionState(); ok && ss.psk {
		p.authenticated = new(ss.Authenticated(string(state.IdentityHint)))
	}
	defer p.endTransfer()
	// Closing does not stop pion's timer, so every session would leave one behind for idle_timeout.
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	defer context.AfterFunc(ctx, p.interrupt)()
	buffer := make([]byte, maxRequest)
	for {
		timeout := ss.Idle
		if p.transfer != nil {
			timeout = time.Until(p.transfer.deadline)
		}
		listener.SetReadTimeout(ctx, conn, timeout)
		n, err := conn.Read(buffer)
		switch {
		case err == nil:
			if answer := ss.answer(ctx, p, buffer[:n]); answer != nil {
				_, _ = conn.Write(answer) // A client that hears nothing asks again.
			}
		case os.IsTimeout(err) && p.transfer != nil && ctx.Err() == nil:
			ss.expireTransfer(p)
		case os.IsTimeout(err), errors.Is(err, io.EOF):
			return
		default: // The fault of one record.
			ss.Refused(p.address, listener.Malformed("cannot read a DTLS record, which may hold %d bytes: %v", maxRequest, err))
		}
	}
}
