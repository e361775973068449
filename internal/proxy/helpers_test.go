package proxy

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A rig is a proxy between real sockets, with a store whose clock the test moves.
type rig struct {
	t        testing.TB
	node     *node.Node
	options  Options
	proxy    *Proxy
	addr     string
	upstream *httptest.Server

	calls   *atomic.Int64 // that reached the upstream
	elapsed *atomic.Int64
}

func newRig(t testing.TB, file string, upstream http.HandlerFunc, adjust ...func(*Options)) *rig {
	g := &rig{t: t, calls: new(atomic.Int64), elapsed: new(atomic.Int64)}
	g.upstream = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.calls.Add(1)
		upstream(w, r)
	}))
	t.Cleanup(g.upstream.Close)

	start := time.Now()
	g.node = testkit.Must(node.Open(node.Config{Clock: func() time.Time { return start.Add(time.Duration(g.elapsed.Load())) }}))
	t.Cleanup(func() { g.node.Close() })
	g.options = Options{Store: testkit.Must(engine.Open("", node.Use(g.node))), Upstream: testkit.Must(config.ParseUpstream(g.upstream.URL))}
	for _, f := range adjust {
		f(&g.options)
	}
	return g.another(file)
}

// another starts a further proxy with the same store and upstream.
func (g rig) another(file string) *rig {
	g.proxy = New(g.options)
	g.configure(file)
	front := httptest.NewUnstartedServer(g.proxy)
	front.Listener = newLingerListener(front.Listener)
	front.Start()
	g.addr = front.Listener.Addr().String()
	g.t.Cleanup(g.proxy.Close)
	g.t.Cleanup(front.Close)
	return &g
}

func (g *rig) configure(file string) {
	g.t.Helper()
	cfg, err := config.Load(testkit.WriteFile(g.t, "penstock.yaml", file))
	if err == nil {
		err = g.proxy.apply(cfg, g.node.Catalog)
	}
	if err != nil {
		g.t.Fatal(err)
	}
}

// open writes a request byte for byte, as in "POST /orders body", with headers.
func (g *rig) open(request string, headers ...string) net.Conn {
	parts := append(strings.SplitN(request, " ", 3), "")
	conn := testkit.Must(net.Dial("tcp", g.addr))
	g.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testkit.Timeout))
	headers = append([]string{"Host: shop.example", fmt.Sprint("Content-Length: ", len(parts[2]))}, headers...)
	fmt.Fprintf(conn, "%s %s HTTP/1.1\r\n%s\r\n\r\n%s", parts[0], parts[1], strings.Join(headers, "\r\n"), parts[2])
	return conn
}

// An answer is a final response. Its status is zero if it did not arrive whole.
type answer struct {
	t       testing.TB
	status  int
	header  http.Header
	body    string
	problem problem.Type
}

func (g *rig) send(request string, headers ...string) answer {
	conn := g.open(request, headers...)
	defer conn.Close()
	return g.read(conn)
}

func (g *rig) read(conn net.Conn) answer {
	for reader := bufio.NewReader(conn); ; {
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return answer{t: g.t}
		}
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return answer{t: g.t}
		}
		if response.StatusCode >= http.StatusOK {
			var p problem.Problem
			_ = json.Unmarshal(body, &p) // most bodies are no problems
			return answer{g.t, response.StatusCode, response.Header, string(body), p.Type}
		}
	}
}

// is checks the status, and headers given as "Name: the start of its lines".
func (a answer) is(status int, headers ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Errorf("status %d, want %d: %s", a.status, status, a.body)
	}
	for _, header := range headers {
		name, want, _ := strings.Cut(header, ": ")
		if got := strings.Join(a.header.Values(name), "|"); !strings.HasPrefix(got, want) || want == "" && got != "" {
			a.t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	return a
}

func (a answer) says(body string) answer {
	a.t.Helper()
	if a.body != body {
		a.t.Errorf("body %q with status %d, want %q", a.body, a.status, body)
	}
	return a
}

func (a answer) isProblem(kind problem.Type) {
	a.t.Helper()
	if a.problem != kind {
		a.t.Errorf("status %d with %q, want %s", a.status, a.body, kind)
	}
}

func (g *rig) wantCalls(want int64) {
	g.t.Helper()
	if got := g.calls.Load(); got != want {
		g.t.Errorf("the upstream got %d requests, want %d", got, want)
	}
}

// together sends n requests at once, spread over the proxies, and counts statuses.
func together(n int, proxies []*rig, request string, headers ...string) map[int]int {
	var (
		wg     sync.WaitGroup
		mu     sync.Mutex
		counts = map[int]int{}
	)
	for i := range n {
		wg.Go(func() {
			status := proxies[i%len(proxies)].send(request, headers...).status
			mu.Lock()
			defer mu.Unlock()
			counts[status]++
		})
	}
	wg.Wait()
	return counts
}

// A latch holds requests at the upstream.
type latch struct {
	arrived  chan struct{}
	released context.Context
	release  func()
}

func newLatch(t *testing.T) *latch {
	released, release := context.WithCancel(t.Context())
	return &latch{make(chan struct{}, 1000), released, release}
}

func (l *latch) hold() {
	l.arrived <- struct{}{}
	<-l.released.Done()
}

// numbered answers with 1, 2, 3 and so on.
func numbered() http.HandlerFunc {
	var n atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, n.Add(1)) }
}

// hangUp drops the upstream's connection after whatever has been written.
func hangUp() { panic(http.ErrAbortHandler) }
