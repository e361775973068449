// Package quickhttp answers short HTTP/1.1 requests ahead of an [http.Server].
//
// For each request, that server starts a goroutine to watch the connection,
// derives a context and moves five deadlines. Together they cost more than a
// limit check, which needs none of them. So a connection starts here, and stays
// for as long as its requests are quick ones that arrive whole. At the first that
// is not, the connection goes to the ordinary server for good, with that request
// unread. Requests are parsed by net/http either way.
package quickhttp

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// A Server stands in front of an ordinary one, and uses its handler, error log,
// ReadHeaderTimeout and IdleTimeout, which must all be set.
type Server struct {
	ordinary *http.Server
	quick    func(*http.Request) bool

	stopping atomic.Bool
	serving  sync.WaitGroup

	mu    sync.Mutex // guards conns, and orders their growth with stopping
	conns map[*conn]struct{}
}

// NewServer returns a server for one listener. Quick picks the requests whose
// handler soon gives a short answer, with a Content-Type if it has a body. Their
// context is never cancelled.
func NewServer(ordinary *http.Server, quick func(*http.Request) bool) *Server {
	return &Server{ordinary: ordinary, quick: quick, conns: map[*conn]struct{}{}}
}

// Serve is [http.Server.Serve].
func (s *Server) Serve(l net.Listener) error {
	h := newHandover(l)
	go s.accept(h)
	return s.ordinary.Serve(h)
}

// accept leaves its errors to the ordinary server, which knows when to try again.
func (s *Server) accept(h *handover) {
	for {
		socket, err := h.Listener.Accept()
		if _, secure := socket.(*tls.Conn); secure { // it may speak HTTP/2
			h.give(socket)
		} else if err == nil {
			s.admit(socket, h)
		} else if !h.fail(err) {
			return
		}
	}
}

func (s *Server) admit(socket net.Conn, h *handover) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Load() {
		socket.Close()
		return
	}
	c := &conn{server: s, socket: socket, remote: socket.RemoteAddr().String()}
	s.conns[c] = struct{}{}
	s.serving.Go(func() {
		unread := c.serve()
		s.mu.Lock()
		delete(s.conns, c)
		s.mu.Unlock()
		if unread == nil {
			socket.Close()
		} else {
			h.give(&resumedConn{socket, unread})
		}
	})
}

// Shutdown stops accepting, closes idle connections and waits for the requests
// under way. If ctx ends first, it cuts them and returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stopping.Store(true)
	s.each((*conn).wake)
	err := s.ordinary.Shutdown(ctx)

	done := make(chan struct{})
	go func() {
		s.serving.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		err = ctx.Err()
		s.each(func(c *conn) { c.socket.Close() })
	}
	return errors.Join(err, s.ordinary.Close())
}

func (s *Server) each(do func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		do(c)
	}
}
