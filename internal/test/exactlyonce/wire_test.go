//go:build unix

package exactlyonce

import (
	"bytes"
	"net"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A wire relays one instance's connections to PostgreSQL. It can hold a chosen
// message, so that a fault falls at a known step of a transaction.
type wire struct {
	t        *testing.T
	addr     string
	trap     atomic.Pointer[trap]
	sessions atomic.Int64 // that PostgreSQL has not ended yet
}

// A message is what one side sent at once.
type message struct{ reply, commit bool }

// A step picks the messages of one point in a transaction.
type step func(message) bool

func anyMessage(message) bool      { return true }
func commitRequest(m message) bool { return m.commit && !m.reply }
func commitReply(m message) bool   { return m.commit && m.reply }

// prepareCommit finds the name under which pgx prepares COMMIT, and sends it from then on.
var prepareCommit = regexp.MustCompile(`(stmtcache_\w+)\x00COMMIT\x00`)

type trap struct {
	at      step
	skip    atomic.Int64
	deliver chan bool
}

func newWire(t *testing.T, postgres string) *wire {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	w := &wire{t: t, addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go w.relay(client, postgres)
		}
	}()
	return w
}

// hold lets skip messages of a step pass, and returns once it holds the next.
// Other connections go on. Release delivers the message, or else cuts its connection.
func (w *wire) hold(at step, skip int) (release func(deliver bool)) {
	trap := &trap{at: at, deliver: make(chan bool, 1)}
	trap.skip.Store(int64(skip))
	w.trap.Store(trap)
	testkit.Eventually(w.t, "a message to hold", func() bool { return trap.skip.Load() < 0 })
	w.trap.Store(nil)
	return func(deliver bool) { trap.deliver <- deliver }
}

func (w *wire) relay(client net.Conn, postgres string) {
	w.sessions.Add(1)
	defer w.sessions.Add(-1)
	defer client.Close()
	server, err := net.Dial("tcp", postgres)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		w.pipe(client, server, false)
		client.Close()
		_ = server.(*net.TCPConn).CloseWrite() // PostgreSQL may have closed first
	}()
	w.pipe(server, client, true)
}

func (w *wire) pipe(from, to net.Conn, reply bool) {
	buf := make([]byte, 8<<10)
	commit := []byte("COMMIT\x00")
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		m := message{reply: reply, commit: bytes.Contains(buf[:n], commit)}
		if name := prepareCommit.FindSubmatch(buf[:n]); name != nil {
			m.commit, commit = false, bytes.Clone(name[1])
		}
		if w.admit(m) {
			_, _ = to.Write(buf[:n]) // if that end is gone, the other pipe notices
		} else {
			to.Close()
		}
	}
}

func (w *wire) admit(m message) bool {
	trap := w.trap.Load()
	if trap == nil || !trap.at(m) || trap.skip.Add(-1) != -1 {
		return true
	}
	select {
	case deliver := <-trap.deliver:
		return deliver
	case <-w.t.Context().Done():
		return false
	}
}
