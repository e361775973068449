package penstock

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/doubt"
)

// A link is the connections to one server: one that calls share, and one for
// each call in another [lane] and each subscription. Closing it ends them all.
type link struct {
	settings
	addr   string
	life   context.Context
	end    context.CancelCauseFunc
	shared *conn
	slots  [lanes]chan struct{} // hold an element for each call in the lane

	mu   sync.Mutex
	idle []idleConn // left by those calls, the latest last
}

type idleConn struct {
	*conn
	expiry *time.Timer
}

const (
	idleTimeout = time.Minute

	// leastPingTimeout keeps a short timeout for calls from ending a slow connection.
	leastPingTimeout = 5 * time.Second
)

func openLink(addr string, s settings) (l *link, err error) {
	l = &link{settings: s, addr: addr}
	for lane, width := range laneWidth {
		l.slots[lane] = make(chan struct{}, width)
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	if l.shared, err = l.dial(l.life, nil); err != nil {
		l.close()
		return nil, err
	}
	l.shared.start("CLIENT", "DEFER") // or a silent near cache would hold up all that follows a write
	go l.shared.keepAlive(max(s.timeout, leastPingTimeout))
	return l, nil
}

func (l *link) close() { l.end(errHungUp) }

// dial opens a connection and shows the access key. See [newConn] for unasked.
func (l *link) dial(ctx context.Context, unasked func(reply) bool) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if l.tls != nil {
		dial = (&tls.Dialer{Config: l.tls}).DialContext
	}
	socket, err := dial(ctx, "tcp", l.addr)
	if err != nil {
		return nil, err
	}
	c := newConn(l.life, socket, unasked)
	if l.key != "" {
		if _, err := c.start("AUTH", "default", l.key).wait(ctx); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (l *link) send(ctx context.Context, cmd *command) (reply, error) {
	lane := cmd.lane()
	if lane == shared {
		p := l.shared.start(cmd.args...)
		r, err := p.wait(ctx)
		if cmd.unheard != nil && err != nil && errors.Is(err, ctx.Err()) {
			dispel, err := doubt.Until(err)
			go func() {
				if p.overhear(cmd.unheard) {
					dispel()
				}
			}()
			return r, err
		}
		return r, err
	}
	select {
	case l.slots[lane] <- struct{}{}:
		defer func() { <-l.slots[lane] }()
	case <-ctx.Done():
		return reply{}, fmt.Errorf("%w: %w", errNotSent, ctx.Err())
	}
	c, err := l.borrow(ctx)
	if err != nil {
		return reply{}, fmt.Errorf("%w: %w", errNotSent, err)
	}
	p := c.start(cmd.args...)
	r, err := p.wait(ctx)
	if cmd.inLine && err != nil && errors.Is(err, ctx.Err()) {
		go c.withdraw(p, l.timeout, cmd.unheard)
		return r, err
	}
	if err != nil {
		c.close() // which ends the wait on the server too
		return r, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.idle = append(l.idle, idleConn{c, time.AfterFunc(idleTimeout, c.close)})
	return r, nil
}

// borrow returns a connection that no other call uses.
func (l *link) borrow(ctx context.Context) (*conn, error) {
	l.mu.Lock()
	for len(l.idle) > 0 {
		c := l.idle[len(l.idle)-1]
		l.idle = l.idle[:len(l.idle)-1]
		if c.expiry.Stop() && c.life.Err() == nil {
			l.mu.Unlock()
			return c.conn, nil
		}
	}
	l.mu.Unlock()
	return l.dial(ctx, nil)
}
