// Package resp serves Penstock's commands over the Redis protocol. It owns the
// sockets, the framing and the bounds on input; package command owns the meaning.
//
// It may import listen, service, store and base.
package resp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/resp/command/redis"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

// Defaults of [Config].
const (
	DefaultMaxConnections = 10_000
	DefaultStallTimeout   = 30 * time.Second
)

// acceptPause is the wait after a failed accept, as when descriptors run out.
const acceptPause = 50 * time.Millisecond

// Config describes a server. Only Node is required.
type Config struct {
	Node    *node.Node
	Keys    access.Keys  // nil lets everyone do everything
	Logger  *slog.Logger // nil logs nothing
	Version string       // Penstock's own, for INFO

	MaxConnections int

	// InFlight bounds the input and unread replies of all connections. Nil means [inflight.RESP].
	InFlight *inflight.Pool

	// StallTimeout is how long a client may take to authenticate, stay silent in
	// the middle of a command, or leave its replies unread.
	StallTimeout time.Duration

	// IdleTimeout closes a connection that sends nothing, unless it is parked or
	// subscribed. Zero keeps it open, as connection pools expect.
	IdleTimeout time.Duration
}

// A Server serves RESP on any number of listeners.
type Server struct {
	host        *command.Host
	logger      *slog.Logger
	maxConns    int
	stall, idle time.Duration

	ctx      context.Context // ends when Shutdown stops waiting
	cancel   context.CancelFunc
	draining atomic.Bool
	crowded  atomic.Bool
	serving  sync.WaitGroup

	mu        sync.Mutex // guards the maps, and orders their growth with draining
	listeners map[net.Listener]struct{}
	conns     map[*conn]struct{}
}

// NewServer returns a server that listens nowhere yet.
func NewServer(cfg Config) *Server {
	s := &Server{
		logger:    cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		maxConns:  cmp.Or(cfg.MaxConnections, DefaultMaxConnections),
		stall:     cmp.Or(cfg.StallTimeout, DefaultStallTimeout),
		idle:      cfg.IdleTimeout,
		listeners: make(map[net.Listener]struct{}),
		conns:     make(map[*conn]struct{}),
	}
	s.host = command.NewHost(command.Config{
		Keyspace: redis.Families(),
		Node:     cfg.Node, Keys: cfg.Keys, Logger: s.logger, Version: cfg.Version,
		MaxConnections: s.maxConns, IdleTimeout: s.idle, InFlight: cfg.InFlight,
	})
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Stats returns the server's counters.
func (s *Server) Stats() command.Stats { return s.host.Stats() }

// Serve accepts connections until listener is closed. It returns nil if
// [Server.Shutdown] did that.
func (s *Server) Serve(listener net.Listener) error {
	defer listener.Close()
	s.mu.Lock()
	s.listeners[listener] = struct{}{}
	s.mu.Unlock()
	for !s.draining.Load() {
		accepted, err := listener.Accept()
		switch {
		case err == nil:
			s.admit(accepted)
		case s.draining.Load():
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			s.logger.Warn("cannot accept a RESP connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
	return nil
}

func (s *Server) admit(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining.Load() {
		socket.Close()
		return
	}
	if len(s.conns) >= s.maxConns {
		s.host.CountRejected()
		s.serving.Go(func() { turnAway(socket) })
		return
	}
	c := &conn{server: s, socket: socket, room: inflight.Hold{Pool: s.host.InFlight}}
	c.room.OnEvict(c.evict)
	c.session = s.host.NewSession(s.ctx, socket.RemoteAddr(), socket.LocalAddr(), c.wake)
	c.out = newWriter(socket, s.stall, s.host.InFlight, c.session.Client)
	s.conns[c] = struct{}{}
	s.crowded.Store(len(s.conns) > crowd)
	s.serving.Go(func() {
		c.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
		s.crowded.Store(len(s.conns) > crowd)
	})
}

func turnAway(socket net.Conn) {
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(socket, "-ERR max number of clients reached\r\n")
}

// Shutdown stops accepting, lets each connection finish the commands it has read
// and send their replies, and ends parked commands with UNAVAILABLE. If ctx ends
// first, it cuts the remaining connections and returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.cancel()
	s.mu.Lock()
	s.draining.Store(true)
	for listener := range s.listeners {
		listener.Close()
	}
	for c := range s.conns {
		c.wake()
	}
	s.mu.Unlock()

	stop := context.AfterFunc(ctx, s.cut)
	s.serving.Wait()
	if !stop() {
		return ctx.Err()
	}
	return nil
}

func (s *Server) cut() {
	s.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		// Closing a TLS connection first tries to tell its peer, which can block.
		go c.socket.Close()
	}
}
