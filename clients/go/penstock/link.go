package penstock

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"
)

// A link is the connections to one server. It lives as long as its shared
// connection: the driver may not replace that by itself, because a call that
// waits for the driver to connect cannot be cancelled.
type link struct {
	shared valkey.Client
	parked valkey.Client       // a connection for each waiting call
	lender valkey.ClientOption // of parked

	addr   string
	tls    *tls.Config
	dialed atomic.Bool // the shared connection

	stopping atomic.Bool // the server runs no more commands of the shared connection

	mu     sync.Mutex
	conns  map[*conn]struct{} // nil once closed
	closed sync.Once
}

// errNotSent marks a failure that the server cannot have seen.
var errNotSent = errors.New("not connected")

// mayDial is in the context of a call that gets a connection of its own.
type mayDial struct{}

const maxParked = 4096

func openLink(addr string, s settings) (*link, error) {
	l := &link{addr: addr, tls: s.tls, conns: map[*conn]struct{}{}}
	option := valkey.ClientOption{
		InitAddress:         []string{addr},
		Password:            s.key,
		Dialer:              net.Dialer{Timeout: s.timeout},
		DialCtxFn:           l.dial,
		ClientSetInfo:       valkey.DisableClientSetInfo,
		ForceSingleClient:   true,
		DisableCache:        true,
		DisableRetry:        true, // only we know what is safe to repeat
		PipelineMultiplex:   -1,
		AlwaysPipelining:    true, // which also notices at once that the server has gone
		RingScaleEachConn:   12,
		ReadBufferEachConn:  64 << 10,
		WriteBufferEachConn: 64 << 10,
		ConnWriteTimeout:    max(s.timeout, 5*time.Second),
	}
	var err error
	if l.shared, err = valkey.NewClient(option); err != nil {
		l.close()
		return nil, err
	}

	option.RingScaleEachConn, option.ReadBufferEachConn, option.WriteBufferEachConn = 2, 4<<10, 4<<10
	option.BlockingPoolSize, option.BlockingPoolCleanup = maxParked, time.Minute
	l.lender = option
	// This client only lends out connections, so it is refused a shared one.
	if l.parked, err = valkey.NewClient(option); !errors.Is(err, errNotSent) {
		l.close()
		return nil, fmt.Errorf("set up the connections for waiting: %w", err)
	}
	return l, nil
}

func (l *link) dial(ctx context.Context, addr string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
	if ctx.Value(mayDial{}) == nil && l.dialed.Swap(true) {
		return nil, errNotSent
	}
	dial := dialer.DialContext
	if l.tls != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: l.tls}).DialContext
	}
	raw, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotSent, err)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns == nil {
		return nil, errors.Join(errNotSent, raw.Close())
	}
	c := &conn{raw, l}
	l.conns[c] = struct{}{}
	return c, nil
}

// A conn is known to its link, so that closing the link ends waiting calls too.
type conn struct {
	net.Conn
	link *link
}

// Write lets other goroutines run before the driver looks for more to send. It
// would otherwise get ahead of them, and pay for a write with each command.
func (c *conn) Write(p []byte) (int, error) {
	defer runtime.Gosched()
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.link.mu.Lock()
	delete(c.link.conns, c)
	c.link.mu.Unlock()
	return c.Conn.Close()
}

func (l *link) close() {
	l.closed.Do(func() {
		l.mu.Lock()
		conns := l.conns
		l.conns = nil
		l.mu.Unlock()
		for c := range conns {
			_ = c.Conn.Close() // whoever uses it gets an error
		}
		for _, client := range []valkey.Client{l.shared, l.parked} {
			if client != nil {
				client.Close()
			}
		}
	})
}

func (l *link) ping(ctx context.Context) error {
	_, err := l.send(ctx, newCommand(repeatable, "PING"))
	return err
}
