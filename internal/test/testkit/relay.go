package testkit

import (
	"bytes"
	"net"
	"sync"
	"testing"
)

// A Relay passes TCP connections on to a target, and fails as a network does.
type Relay struct {
	Addr string // host:port to connect to in place of the target

	target string
	wg     sync.WaitGroup

	mu       sync.Mutex
	changed  *sync.Cond // signals a change of stalled
	links    map[*link]struct{}
	made     int
	cut      bool
	stalled  bool
	loseNext bool
	trap     []byte
	trapped  *link
}

// A link is one relayed connection.
type link struct{ client, server net.Conn }

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

// NewRelay starts a relay to target, a host:port.
func NewRelay(t testing.TB, target string) *Relay {
	t.Helper()
	listener := listen(t)
	r := &Relay{Addr: listener.Addr().String(), target: target, links: map[*link]struct{}{}}
	r.changed = sync.NewCond(&r.mu)
	r.wg.Go(func() { r.accept(listener) })
	t.Cleanup(func() {
		listener.Close()
		r.Cut()
		r.wg.Wait()
	})
	return r
}

// Cut closes every connection, and each new one until Restore.
func (r *Relay) Cut() {
	r.change(func() {
		r.cut, r.stalled = true, false
		for l := range r.links {
			l.close()
		}
	})
}

// Stall holds back all bytes until Restore, with the connections left open.
func (r *Relay) Stall() { r.change(func() { r.stalled = true }) }

// Restore ends a Cut or a Stall.
func (r *Relay) Restore() { r.change(func() { r.cut, r.stalled = false, false }) }

// LoseReply drops the next bytes that the target sends and closes their
// connection: the request has had its effect, and the client never learns of it.
func (r *Relay) LoseReply() { r.change(func() { r.loseNext = true }) }

// LoseReplyTo is LoseReply for the next request that contains text, whatever else is under way.
func (r *Relay) LoseReplyTo(text string) { r.change(func() { r.trap = []byte(text) }) }

// Links returns how many connections have reached the target so far.
func (r *Relay) Links() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.made
}

func (r *Relay) change(apply func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	apply()
	r.changed.Broadcast()
}

func (r *Relay) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", r.target)
		if err != nil {
			client.Close()
			continue
		}
		l := &link{client, server}
		r.change(func() {
			r.links[l] = struct{}{}
			if r.cut {
				l.close()
			} else {
				r.made++
			}
		})
		r.wg.Go(func() { r.pipe(l, client, server) })
		r.wg.Go(func() { r.pipe(l, server, client) })
	}
}

func (r *Relay) pipe(l *link, from, to net.Conn) {
	defer r.change(func() {
		l.close()
		delete(r.links, l)
	})
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil || !r.admit(l, from == l.server, buf[:n]) {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

// admit waits out a stall and reports whether bytes that were read may pass.
func (r *Relay) admit(l *link, reply bool, data []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.stalled {
		r.changed.Wait()
	}
	if reply && r.loseNext {
		r.loseNext = false
		return false
	}
	if !reply && r.trap != nil && bytes.Contains(data, r.trap) {
		r.trap, r.trapped = nil, l
	}
	return !reply || l != r.trapped
}
