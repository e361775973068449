package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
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

// corkedFront serves the rig's proxy as Run does, and counts the writes to its clients.
func corkedFront(g *rig) *atomic.Int32 {
	front, writes := httptest.NewUnstartedServer(g.proxy), new(atomic.Int32)
	front.Listener, front.Config.ConnContext = corkListener{countingListener{front.Listener, writes}}, withCork
	front.Start()
	g.t.Cleanup(front.Close)
	g.addr = front.Listener.Addr().String()
	return writes
}

func TestACompleteAnswerArrivesInOneWrite(t *testing.T) {
	body := strings.Repeat("0123456789", corkSize)
	g := newRig(t, "routes: [{path: /page, cache: {ttl: 1h}}, {path: /pay, idempotency: true}]", func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.RawQuery)
		conn, _, err := http.NewResponseController(w).Hijack() // to answer in one write too
		if err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", size, body[:size])
			conn.Close()
		}
	})
	writes := corkedFront(g)
	for _, size := range []int{0, 100, leastCorked + 1, 4096, 20_000, corkSize, len(body)} {
		for _, c := range []struct {
			request string
			atHand  int // the largest body that the proxy has all at once
		}{{"GET /page", 0}, {"GET /page", 20_000}, {"POST /pay", 20_000}, {"GET /other", 4096}} {
			writes.Store(0)
			got := g.send(fmt.Sprint(c.request, "?", size), fmt.Sprint("Idempotency-Key: key-", size))
			if got.body != body[:size] || size <= c.atHand && writes.Load() != 1 {
				t.Errorf("%s: %d bytes arrived as %d, in %d writes", c.request, size, len(got.body), writes.Load())
			}
		}
	}
}

func TestAFlushSendsWhatIsCorked(t *testing.T) {
	const size = 5000
	last := make(chan struct{})
	g := newRig(t, "routes: []", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(size))
		_, _ = w.Write(make([]byte, size-1))
		w.(http.Flusher).Flush()
		<-last
		_, _ = w.Write([]byte{0})
	})
	defer close(last)
	corkedFront(g)
	response := testkit.Must(http.ReadResponse(bufio.NewReader(g.open("GET /")), nil))
	defer response.Body.Close()
	if _, err := io.ReadFull(response.Body, make([]byte, size-1)); err != nil {
		t.Fatal("the start of the answer waited for its end:", err)
	}
	last <- struct{}{}
}

func TestASmallKeyedRequestLeavesInOneWrite(t *testing.T) {
	g := newRig(t, "routes: [{path: /pay, idempotency: true}]", func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	var writes atomic.Int32
	g.proxy.current.Load().upstreams[""].transport.DialContext = dialUpstream(func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		return countingConn{conn, &writes}, err
	})
	if got := g.send("POST /pay amount=12", "Idempotency-Key: k"); got.body != "amount=12" || writes.Load() != 1 {
		t.Errorf("the upstream got %q in %d writes", got.body, writes.Load())
	}
}
