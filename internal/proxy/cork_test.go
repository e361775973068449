package proxy

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
)

type countingListener struct {
	net.Listener
	writes *atomic.Int32
}

type countingConn struct {
	net.Conn
	writes *atomic.Int32
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countingConn{conn, l.writes}, err
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestACorkedAnswerArrivesWholeInOneWrite(t *testing.T) {
	body := bytes.Repeat([]byte("0123456789"), corkSize)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer uncork(r.Context(), w)
		cork(r.Context())
		size, _ := strconv.Atoi(r.URL.RawQuery)
		w.Header().Set("Content-Length", r.URL.RawQuery)
		_, _ = w.Write(body[:size])
	}))
	var writes atomic.Int32
	server.Listener, server.Config.ConnContext = corkListener{countingListener{server.Listener, &writes}}, withCork
	server.Start()
	defer server.Close()

	for _, size := range []int{0, 100, 4000, 4096, 20_000, corkSize, len(body)} {
		writes.Store(0)
		response, err := server.Client().Get(server.URL + "?" + strconv.Itoa(size))
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || !bytes.Equal(got, body[:size]) || size < corkSize && writes.Load() != 1 {
			t.Errorf("%d bytes arrived as %d, in %d writes: %v", size, len(got), writes.Load(), err)
		}
	}
}
