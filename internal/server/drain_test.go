package server

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A pipeListener accepts the connections that are in it.
type pipeListener struct {
	conns chan net.Conn
	once  sync.Once
}

func (*pipeListener) Addr() net.Addr { return nil }

func (l *pipeListener) Close() error { l.once.Do(func() { close(l.conns) }); return nil }

func (l *pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func connectedEndpoint(t *testing.T) (*endpoint, net.Conn) {
	listener := &pipeListener{conns: make(chan net.Conn)}
	d := &endpoint{listener: listener}
	d.drainHTTP(&http.Server{Handler: http.NotFoundHandler()})
	go func() { _ = d.serve(listener) }()
	client, conn := net.Pipe()
	t.Cleanup(func() { client.Close() })
	listener.conns <- conn
	synctest.Wait()
	return d, client
}

func TestAConnectionThatWasNeverUsedClosesWithTheIdleOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, client := connectedEndpoint(t)
		began, stopped := time.Now(), make(chan error, 1)
		go func() { stopped <- d.shutdown(t.Context()) }()
		if _, err := io.ReadAll(client); err != nil || time.Since(began) != lastCall {
			t.Errorf("it was closed after %v: %v", time.Since(began), err)
		}
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
}

func TestARequestThatCrossesAStopIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, client := connectedEndpoint(t)
		ask := func() (closes bool) {
			fmt.Fprint(client, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
			answer, err := http.ReadResponse(bufio.NewReader(client), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer answer.Body.Close()
			return answer.Close
		}
		if ask() {
			t.Error("a running server closed the connection")
		}
		stopped := make(chan error, 1)
		go func() { stopped <- d.shutdown(t.Context()) }()
		synctest.Wait()
		if !ask() {
			t.Error("a stopping server kept the connection")
		}
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
}
