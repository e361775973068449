package resp

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/service/pubsub"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	// flushSize is how many bytes of replies a pipeline gathers before they are sent.
	flushSize = 128 << 10

	// A closing connection listens until its peer has been quiet for lingerQuiet,
	// and no longer than lingerLimit.
	lingerQuiet = 100 * time.Millisecond
	lingerLimit = 2 * time.Second
)

const (
	errDraining command.Error = "UNAVAILABLE the server is shutting down"
	errInternal command.Error = "ERR internal error; see the server's log"
)

var errTimeout = errors.New("client timed out")

// A conn serves one client on one goroutine: it reads what has arrived, runs
// every whole command in it, waits once for the disk and writes once.
//
// Other goroutines get its attention by changing what [conn.interruption] looks
// at and then calling wake, which fails its read. The loop sets its read deadline
// before it looks, so a wake is never lost.
type conn struct {
	server  *Server
	socket  net.Conn
	session *command.Session
	in      reader
	out     *writer
	skipped int // commands that the loop had taken from in, and not run when it ended

	room    inflight.Hold // for in, and what the session keeps of it
	evicted atomic.Bool

	authBy   time.Time // when the client must have authenticated; zero once it has
	deadline time.Time // the read deadline that the loop last set
	woken    bool      // a wake has replaced that deadline
}

func (c *conn) wake() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }

func (c *conn) serve() {
	defer c.socket.Close()
	defer c.room.Release()
	defer func() { c.panicked(recover()) }() // the last replies may meet the same fault
	err := c.loop()
	// A stock client of a lone server is better off with a closed connection, which it retries.
	refuses := (c.server.host.Node.Shared || c.session.Defers()) && errors.Is(err, errDraining) && c.session.Authenticated() && !c.session.Subscribed()
	c.session.Close()
	if errors.Is(err, command.ErrNoRoom) {
		c.session.Refuse(err)
	}
	if !refuses {
		c.in = reader{}
	}
	c.room.Release()
	if errors.Is(err, errForeign) || errors.Is(err, errBacklog) || errors.Is(err, pubsub.ErrOverflow) {
		c.server.logger.Warn("dropped a RESP connection", "client", c.socket.RemoteAddr(), "error", err)
		return
	}
	if refuses && c.flush() == nil {
		c.refuseRest()
	}
	if c.flush() == nil && c.out.finish() == nil && !errors.Is(err, io.EOF) {
		c.linger()
	}
}

// panicked logs what recover returned, if anything.
func (c *conn) panicked(cause any) bool {
	if cause != nil {
		c.server.logger.Error("panic while serving a RESP connection",
			"client", c.socket.RemoteAddr(), "panic", cause, "stack", string(debug.Stack()))
	}
	return cause != nil
}

// loop returns why the connection ends.
func (c *conn) loop() (err error) {
	defer func() {
		if c.panicked(recover()) {
			c.session.Abort(errInternal)
			err = errInternal
		}
	}()
	if err := c.handshake(); err != nil {
		return err
	}
	for {
		c.in.compact(c.server.crowded.Load())
		if err := c.prepareRead(c.nextDeadline()); err != nil {
			return err
		}
		if err := c.read(); err != nil {
			return err
		}
		if err := c.runBuffered(); err != nil {
			return err
		}
	}
}

// handshake bounds the TLS handshake, which the first read would do unbounded.
func (c *conn) handshake() error {
	secure, ok := c.socket.(interface{ HandshakeContext(context.Context) error })
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.server.ctx, c.server.stall)
	defer cancel()
	return secure.HandshakeContext(ctx)
}

// nextDeadline returns when the client will have been silent for too long.
func (c *conn) nextDeadline() time.Time {
	if !c.session.Authenticated() {
		if c.authBy.IsZero() {
			c.authBy = time.Now().Add(c.server.stall)
		}
		return c.authBy
	}
	c.authBy = time.Time{}
	switch {
	case c.in.buffered() > 0:
		return time.Now().Add(c.server.stall)
	case c.server.idle > 0 && !c.session.Subscribed():
		return time.Now().Add(c.server.idle)
	}
	return time.Time{}
}

// prepareRead does all that is due before the connection may sleep in a read.
func (c *conn) prepareRead(deadline time.Time) error {
	if c.woken || !deadline.Equal(c.deadline) {
		c.deadline, c.woken = deadline, false
		if err := c.socket.SetReadDeadline(deadline); err != nil {
			return err
		}
	}
	if err := c.interruption(); err != nil {
		return err
	}
	c.session.Deliver()
	if err := c.flush(); err != nil {
		return err
	}
	return c.session.Ended()
}

// interruption returns why the connection should take no more commands.
func (c *conn) interruption() error {
	if c.server.draining.Load() {
		return errDraining
	}
	if c.evicted.Load() {
		return command.ErrNoRoom
	}
	return c.session.Ended()
}

// read returns nil once there is input, or after a wake.
func (c *conn) read() error {
	if err := c.reserve(); err != nil {
		return err
	}
	err := c.in.fill(c.socket)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	if !c.deadline.IsZero() && !time.Now().Before(c.deadline) {
		return errTimeout
	}
	c.woken = true
	return nil
}

func (c *conn) runBuffered() error {
	for {
		batch, err := c.in.next(c.session.Authenticated())
		if err != nil {
			c.session.Refuse(err)
		}
		if len(batch) == 0 {
			return err
		}
		c.session.Expect(batch)
		for i, args := range batch {
			if err := c.run(args); err != nil {
				c.skipped = len(batch) - i - 1
				return err
			}
		}
	}
}

func (c *conn) run(args [][]byte) error {
	for waiter := c.session.Do(args); waiter != nil; waiter = c.session.Resume() {
		if err := c.wait(waiter); err != nil {
			c.session.Abandon(err)
			return err
		}
	}
	if err := c.session.Ended(); err != nil || c.session.Buffered() < flushSize {
		return err
	}
	return c.flush()
}

// wait sends the replies so far and returns when the parked command is worth
// running again. Meanwhile a goroutine reads ahead, to see the client leave.
func (c *conn) wait(waiter backend.Waiter) error {
	ctx, cancel := context.WithCancel(c.server.ctx)
	defer cancel()
	if err := c.prepareRead(time.Time{}); err != nil {
		cancel()
		_ = waiter.Wait(ctx) // returns at once, and lets the back end forget it
		return err
	}
	readErr := make(chan error, 1)
	go func() {
		defer cancel()
		readErr <- c.readAhead()
	}()
	waitErr := waiter.Wait(ctx)
	c.wake()
	if err := <-readErr; err != nil {
		return err
	}
	if waitErr != nil && !errors.Is(waitErr, context.Canceled) {
		return waitErr
	}
	return c.interruption()
}

func (c *conn) readAhead() error {
	for !c.woken {
		if c.in.buffered() > maxCommandSize {
			return errCommandBig
		}
		if err := c.read(); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) flush() error {
	replies := c.session.Replies(c.server.crowded.Load())
	if len(replies) == 0 {
		return nil
	}
	limit := command.MaxReplySize
	if !c.session.Authenticated() {
		limit = maxSizeUnknown
	}
	// Messages keep coming however long a subscriber is waited for.
	return c.out.send(replies, limit, !c.session.Subscribed())
}

// linger ends our side and drops what the client still sends. Closing a socket
// with unread input resets it, which can destroy replies on their way.
func (c *conn) linger() {
	half, ok := c.socket.(interface{ CloseWrite() error })
	if !ok || half.CloseWrite() != nil {
		return
	}
	buf := make([]byte, 32<<10)
	for end := time.Now().Add(lingerLimit); time.Now().Before(end); {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerQuiet))
		if _, err := c.socket.Read(buf); err != nil {
			return
		}
	}
}
