package resp

import (
	"bytes"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
)

const (
	// writeStep is how much must go out within each stall timeout.
	writeStep = 64 << 10

	// directTimeout is how long the caller waits for a full socket.
	directTimeout = 5 * time.Millisecond
)

var errBacklog = errors.New("too many unread replies")

// A writer sends replies without making the connection wait for its client to
// read them. Many clients write a whole pipeline before they read, and would
// deadlock with a server that stopped reading while its own write was stuck.
//
// What the socket takes at once is written by the caller. Only the rest is
// queued, for a goroutine that lives as long as there is a queue.
type writer struct {
	conn   net.Conn
	stall  time.Duration
	direct bool // conn survives a write that times out, which TLS does not
	client func() string

	mu      sync.Mutex // guards the rest
	changed sync.Cond  // backlog has shrunk
	queue   [][]byte
	backlog int // bytes queued or being written
	room    inflight.Hold
	err     error
}

func newWriter(conn net.Conn, stall time.Duration, pool *inflight.Pool, client func() string) *writer {
	w := &writer{conn: conn, stall: stall, client: client, room: inflight.Hold{Pool: pool}}
	w.room.OnEvict(func() { go conn.Close() }) // closing a TLS connection can block
	_, w.direct = conn.(*net.TCPConn)
	w.changed.L = &w.mu
	return w
}

// send takes a copy of b. If that would put the backlog past limit or the pool's
// bound, it waits for the client to read when patient, and otherwise fails.
func (w *writer) send(b []byte, limit int, patient bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.backlog > 0 && (w.backlog+len(b) > limit || !w.reserve(w.backlog+len(b))) {
		if !patient {
			w.conn.Close()
			return errBacklog
		}
		w.changed.Wait()
	}
	if w.err != nil {
		return w.err
	}
	if w.backlog == 0 && w.direct && w.conn.SetWriteDeadline(time.Now().Add(directTimeout)) == nil {
		n, _ := w.conn.Write(b) // drain meets any error but the timeout again
		b = b[n:]
	}
	if len(b) == 0 {
		return nil
	}
	if w.backlog == 0 {
		// The command has run, so its reply may overdraw the pool, though not for ever.
		if !w.reserve(len(b)) {
			if w.room.Pool.Overdrawn(w.room.Client) {
				w.conn.Close()
				return errors.Join(errBacklog, w.room.Pool.Refuse(w.room.Client))
			}
			w.room.Force(int64(len(b)))
		}
		go w.drain()
	}
	if last := len(w.queue) - 1; last >= 0 && len(w.queue[last])+len(b) <= writeStep {
		w.queue[last] = append(w.queue[last], b...)
	} else {
		w.queue = append(w.queue, bytes.Clone(b))
	}
	w.backlog += len(b)
	return nil
}

// reserve holds room for a backlog of this size, if there is any.
func (w *writer) reserve(size int) bool {
	if size <= inflight.Small {
		return true
	}
	if w.room.Size() == 0 {
		w.room.Client = w.client()
	}
	return w.room.Try(int64(size))
}

func (w *writer) drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.backlog > 0 {
		b := w.queue[0]
		w.queue[0], w.queue = nil, w.queue[1:]
		w.mu.Unlock()
		err := w.write(b)
		w.mu.Lock()
		w.backlog -= len(b)
		if err != nil {
			w.queue, w.backlog, w.err = nil, 0, err
			w.conn.Close() // ends the connection's read too
		}
		w.room.Force(min(w.room.Size(), int64(w.backlog)))
		w.changed.Broadcast()
	}
}

func (w *writer) write(b []byte) error {
	for len(b) > 0 {
		if err := w.conn.SetWriteDeadline(time.Now().Add(w.stall)); err != nil {
			return err
		}
		n, err := w.conn.Write(b[:min(len(b), writeStep)])
		if err != nil {
			return err
		}
		b = b[n:]
	}
	return w.conn.SetWriteDeadline(time.Time{})
}

// finish waits until everything has gone out, or cannot.
func (w *writer) finish() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.backlog > 0 {
		w.changed.Wait()
	}
	return w.err
}
