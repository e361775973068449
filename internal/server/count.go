package server

import (
	"net"
	"sync"

	"github.com/penstock-gateway/penstock/internal/base/stats"
)

func (s *server) connected(at stats.Protocol) func(delta int64) {
	return func(delta int64) { s.node.Stats.Connected(at, delta) }
}

// A countingListener reports its connections as they open and close.
type countingListener struct {
	net.Listener
	connected func(delta int64)
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.connected(1)
	return &countedConn{conn, sync.OnceFunc(func() { l.connected(-1) })}, nil
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c *countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
