package proxy

import (
	"bufio"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const everything = `routes: [{path: /*, limit: {limits: [{name: n, limit: 1000, period: 1h}]}, idempotency: true, cache: {ttl: 1m}}]`

func TestUpstreamGetsTheTargetAsSent(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, " ", r.RequestURI) }
	g := newRig(t, everything, echo)
	for _, target := range []string{"//a", "/x/../a/", "/%61", "/a%2fb", "/a%2Fb|c", "/é", "/a?", "/a?b=1;c=%zz&b=+", "//a?b"} {
		g.send("PUT " + target).says("shop.example " + target)
	}
	g.send("PUT //a%2Fb|c").says("shop.example http://shop.example//a%2Fb|c")
	g.send("PUT http://other.example/a?b").says("other.example /a?b")

	g = newRig(t, "{}", echo, func(o *Options) { o.Upstream.Path, o.RewriteHost = "/base/", true })
	g.send("GET /a%2Fb?c").says(g.options.Upstream.Host + " /base/a%2Fb?c")

	g = newRig(t, "{}", echo, func(o *Options) { o.RewriteHost = true })
	own := g.options.Upstream.Host
	g.send("GET //a|b").says(own + " http://" + own + "//a|b")
}

func TestAURLInAPathIsNotTakenForTheTarget(t *testing.T) {
	g := newRig(t, everything, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	const page = "/resize/https://images.example/a"
	g.send("GET http:" + page).isProblem(problem.Malformed)
	g.send("GET " + page).says(page)
}

func TestForwardedHeaders(t *testing.T) {
	g := newRig(t, "{}", func(w http.ResponseWriter, r *http.Request) {
		_ = r.Header.WriteSubset(w, map[string]bool{"Traceparent": true, "X-Request-Id": true})
	})
	claims := []string{
		"X-Forwarded-For: 203.0.113.9", "X-Forwarded-Host: other.example", "X-Forwarded-Proto: https", "Forwarded: for=x",
		"Idempotency-Attempt: 7", "Idempotency_Attempt: 7", "Connection: X-Hop", "X-Hop: 1",
	}
	g.send("GET /", claims...).says("X-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: shop.example\r\nX-Forwarded-Proto: http\r\n")
	g.configure("trusted_proxies: 127.0.0.1")
	g.send("GET /", claims...).says(
		"Forwarded: for=x\r\nX-Forwarded-For: 203.0.113.9, 127.0.0.1\r\nX-Forwarded-Host: other.example\r\nX-Forwarded-Proto: https\r\n")
}

func TestNothingIsSentTwice(t *testing.T) {
	for _, request := range []string{"POST /lost", "POST /lost body", "DELETE /lost", "GET /lost"} {
		g := newRig(t, "{}", func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/lost" {
				hangUp()
			}
		})
		g.send("GET /leaves-a-connection-to-reuse").is(200)
		g.send(request, "Idempotency-Key: k").is(502).isProblem(problem.UpstreamLost)
		g.wantCalls(2)
	}
}

func TestInterimResponsesKeepTheLimitHeaders(t *testing.T) {
	g := newRig(t, everything, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Link", "</a.css>; rel=preload")
		w.WriteHeader(http.StatusEarlyHints)
		fmt.Fprintf(w, "got %s", body)
	})
	g.send("GET /").is(200, `RateLimit: "n";r=999`)
	g.send("GET /").is(200, `RateLimit: "n";r=998`, "Cache-Status: Penstock; hit")
	g.send("POST / a", "Expect: 100-continue").is(200, `RateLimit: "n";r=997`).says("got a")
	g.send("POST / b", "Expect: 100-continue", "Idempotency-Key: k").is(200, `RateLimit: "n";r=996`).says("got b")
	replay := g.send("POST / b", "Idempotency-Key: k").is(200, "Idempotent-Replayed: true")
	if got := replay.header.Values("RateLimit"); len(got) != 1 || !strings.HasPrefix(got[0], `"n";r=995`) {
		t.Errorf("the replay has RateLimit %q", got)
	}
}

func TestEventStreamsAreNotHeldBack(t *testing.T) {
	l := newLatch(t)
	g := newRig(t, everything, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: first\n\n")
		_ = http.NewResponseController(w).Flush()
		l.hold()
	})
	for _, request := range []string{"GET /events", "POST /events"} {
		response := testkit.Must(http.ReadResponse(bufio.NewReader(g.open(request, "Idempotency-Key: k")), nil))
		if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "data: first\n" {
			t.Errorf("%s: got %q, %v", request, line, err)
		}
	}
}

func TestUpgradesPass(t *testing.T) {
	g := newRig(t, everything, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		all, _ := io.ReadAll(buffered)
		fmt.Fprintf(conn, "echo %s", all)
	})
	conn := g.open("GET /socket", "Connection: keep-alive, Upgrade", "Upgrade: websocket", "X-Request-Id: mine")
	reader := bufio.NewReader(conn)
	if response := testkit.Must(http.ReadResponse(reader, nil)); response.StatusCode != http.StatusSwitchingProtocols {
		t.Fatal(response.Status)
	} else if id := response.Header.Get("X-Request-Id"); id != "mine" {
		t.Errorf("the handshake has the request ID %q", id)
	}
	fmt.Fprintln(conn, "hello")
	_ = conn.(halfCloser).CloseWrite()
	if line, err := reader.ReadString('\n'); line != "echo hello\n" {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestUpstreamOverTLS(t *testing.T) {
	secure := httptest.NewTLSServer(numbered())
	t.Cleanup(secure.Close)
	trusting := func(caFile string) *rig {
		return newRig(t, "{}", nil, func(o *Options) {
			o.Upstream, o.UpstreamTLS = testkit.Must(config.ParseUpstream(secure.URL)), testkit.Must(ClientTLS(caFile))
		})
	}
	trusting("").send("GET /").isProblem(problem.UpstreamUnreachable)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	trusting(testkit.WriteFile(t, "ca.pem", string(authority))).send("GET /").says("1")
}

func BenchmarkCacheHit(b *testing.B) {
	g := newRig(b, "routes: [{path: /*, cache: {ttl: 1h}}]", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.Repeat("x", 4096))
	})
	g.send("GET /page").is(200)
	r, w := httptest.NewRequest(http.MethodGet, "http://shop.example/page", nil), discard{http.Header{}}
	b.ReportAllocs()
	for b.Loop() {
		clear(w.header)
		g.proxy.ServeHTTP(w, r)
	}
	g.wantCalls(1)
}

type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }
