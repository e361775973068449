package penstock

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// A conn pipelines the commands of many goroutines on one socket, and hands each
// its reply. It never reconnects.
type conn struct {
	socket net.Conn
	life   context.Context // ends with the connection, and has the cause
	end    context.CancelCauseFunc
	queued chan struct{} // holds an element from when out is filled until the writer wakes
	heard  atomic.Bool   // something has arrived since the last heartbeat

	mu      sync.Mutex // guards the rest
	out     []byte
	waiting []pending // in the order of the commands
}

// A pending is a command that has been queued. It gets exactly one result.
type pending chan result

type result struct {
	reply reply
	err   error
}

const (
	bufferSize = 16 << 10
	heartbeat  = time.Second
)

var (
	// errNotSent marks a failure of a command that the server cannot have run.
	errNotSent = errors.New("not connected")

	errHungUp = errors.New("the connection is closed")
)

// newConn serves socket until life ends. If unasked is set, it sees each reply
// first, and reports whether that was no answer to a command.
func newConn(life context.Context, socket net.Conn, unasked func(reply) bool) *conn {
	c := &conn{socket: socket, queued: make(chan struct{}, 1)}
	c.life, c.end = context.WithCancelCause(life)
	context.AfterFunc(c.life, func() { socket.Close() })
	go c.write()
	go func() { c.fail(c.read(unasked)) }()
	return c
}

func (c *conn) close() { c.end(errHungUp) }

// start queues a command.
func (c *conn) start(args ...string) pending {
	p := make(pending, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if cause := context.Cause(c.life); cause != nil {
		p <- result{err: fmt.Errorf("%w: %w", errNotSent, cause)}
		return p
	}
	if len(c.out) == 0 {
		c.queued <- struct{}{}
	}
	c.out = appendLength(c.out, '*', len(args))
	for _, arg := range args {
		c.out = append(append(appendLength(c.out, '$', len(arg)), arg...), "\r\n"...)
	}
	c.waiting = append(c.waiting, p)
	return p
}

func appendLength(b []byte, mark byte, n int) []byte {
	return append(strconv.AppendInt(append(b, mark), int64(n), 10), "\r\n"...)
}

// wait returns the reply. An error reply is a [refusal].
func (p pending) wait(ctx context.Context) (reply, error) {
	select {
	case r := <-p:
		return r.reply, r.err
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
}

func (p pending) deliver(r result, after time.Duration) {
	if after == 0 {
		p <- r
		return
	}
	late := r // keeps r off the heap
	time.AfterFunc(after, func() { p <- late })
}

// overhear hands on the reply for which wait has not waited, and reports whether
// it is now known what became of the command.
func (p pending) overhear(heard func(reply)) bool {
	r := <-p
	if r.err != nil {
		return !mayHaveRun(r.err)
	}
	heard(r.reply)
	return true
}

// write sends all that is queued at once. It leaves a failure to read, which
// first hands out the replies that have arrived.
func (c *conn) write() {
	var batch []byte
	for {
		select {
		case <-c.queued:
		case <-c.life.Done():
			return
		}
		c.mu.Lock()
		batch, c.out = c.out, batch[:0]
		c.mu.Unlock()
		if _, err := c.socket.Write(batch); err != nil {
			return
		}
		if cap(batch) > 4*bufferSize {
			batch = nil
		}
	}
}

// read hands out replies, and returns what the commands without one have failed of.
func (c *conn) read(unasked func(reply) bool) error {
	in := bufio.NewReaderSize(c.socket, bufferSize)
	var deferral time.Duration // of the next reply
	for {
		r, err := readReply(in, 0)
		if err != nil {
			return err
		}
		c.heard.Store(true)
		if unasked != nil && unasked(r) {
			continue
		}
		if d, ok := r.deferral(); ok {
			deferral = d
			continue
		}
		if err = r.refusal(); notRun(err) {
			return fmt.Errorf("%w: %w", errNotSent, err)
		}
		p := c.next()
		if p == nil {
			return fmt.Errorf("the server said, unasked: %s", r.data)
		}
		p.deliver(result{r, err}, deferral)
		deferral = 0
	}
}

// next takes the oldest command that has no result, if there is one.
func (c *conn) next() (p pending) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) > 0 {
		p, c.waiting[0], c.waiting = c.waiting[0], nil, c.waiting[1:]
	}
	return p
}

func (c *conn) fail(err error) {
	c.end(err)
	for p := c.next(); p != nil; p = c.next() {
		p <- result{err: context.Cause(c.life)}
	}
}

// keepAlive pings a quiet server, and ends the connection if it stays silent for timeout.
func (c *conn) keepAlive(timeout time.Duration) {
	for timing.Sleep(c.life, heartbeat) {
		if c.heard.Swap(false) {
			continue
		}
		select {
		case <-c.start("PING"):
		case <-time.After(timeout):
			c.end(fmt.Errorf("the server has not answered a ping for %v", timeout))
		}
	}
}
