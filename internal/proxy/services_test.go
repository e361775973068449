package proxy

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	service := httptest.NewServer(handler)
	t.Cleanup(service.Close)
	return service.URL
}

// signing answers with its name and 1, 2, 3 and so on.
func signing(name string) http.HandlerFunc {
	var n atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name, n.Add(1)) }
}

func twoUpstreams(t *testing.T, a, b http.HandlerFunc) string {
	return fmt.Sprintf("upstreams: {a: %q, b: %q}\n", serve(t, a), serve(t, b))
}

func TestEachUpstreamHasItsOwnSettings(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, r.URL.Path) }
	secure := httptest.NewTLSServer(http.HandlerFunc(echo))
	t.Cleanup(secure.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	g := newRig(t, fmt.Sprintf(`
upstreams:
  secure: {url: %[1]s/v2, ca_file: %[2]q, rewrite_host: true}
  untrusted: %[1]s
  slow: {url: %[3]s, timeout: 10ms}
routes: [{path: /secure, upstream: secure}, {path: /untrusted, upstream: untrusted}, {path: /slow, upstream: slow}, {path: /own}]`,
		secure.URL, testkit.WriteFile(t, "ca.pem", string(authority)),
		serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })), echo)

	g.send("GET /secure").says(secure.Listener.Addr().String() + "/v2/secure")
	g.send("GET /untrusted").isProblem(problem.UpstreamUnreachable)
	g.send("GET /slow").isProblem(problem.UpstreamTimeout)
	g.send("GET /own").says("shop.example/own")
	g.send("GET /unrouted").says("shop.example/unrouted")
}

func TestAMissingAuthorityIsNotReplacedByTheSystems(t *testing.T) {
	file := testkit.WriteFile(t, "f.yaml", "upstreams:\n  a: {url: 'https://127.0.0.1', ca_file: gone.pem}")
	err := New(Options{}).apply(testkit.Must(config.Load(file, config.SecretsOptional)), nil)
	if !strings.Contains(fmt.Sprint(err), "the ca_file on line 2 cannot be read") {
		t.Errorf("got %v", err)
	}
}

func TestUpstreamsReloadWithoutADefault(t *testing.T) {
	t.Parallel()
	upstreams := twoUpstreams(t, signing("a"), signing("b"))
	file := testkit.WriteFile(t, "f.yaml", upstreams+"routes: [{path: /x, upstream: a}]")
	p := testkit.Penstock(t, "proxy", "--listen", "127.0.0.1:0", "--memory", "--config", file)
	g := &rig{t: t, addr: p.WaitLog("ready")["listen"].(string)}
	reload := func(routes, until string) map[string]any {
		if err := os.Rename(testkit.WriteFile(t, "f.yaml", upstreams+routes), file); err != nil {
			t.Fatal(err)
		}
		p.Signal(syscall.SIGHUP)
		return p.WaitLog(until)
	}
	g.send("GET /x").says("a1")
	g.send("GET /y").isProblem(problem.NotFound)

	refusal := reload("routes:\n- {path: /x, upstream: b}\n- {path: /y}", "config not reloaded; the previous one stays in force")
	if !strings.Contains(fmt.Sprint(refusal["error"]), "the route on line 4 names no upstream") {
		t.Errorf("logged %v", refusal)
	}
	g.send("GET /x").says("a2")
	reload("routes: [{path: /x, upstream: b}]", "config reloaded")
	g.send("GET /x").says("b1")
}

func TestAMovedRouteKeepsItsRecordsButNotItsPages(t *testing.T) {
	route := twoUpstreams(t, signing("a"), signing("b")) + "routes: [{path: /*, host: shop.example, %s cache: {ttl: 1h}, idempotency: true}]"
	g := newRig(t, fmt.Sprintf(route, ""), signing("own"))
	g.send("GET /page").says("own1")
	g.send("POST /pay", key).says("own2")
	for _, name := range []string{"a", "b"} {
		g.configure(fmt.Sprintf(route, "upstream: "+name+","))
		g.send("GET /page").says(name + "1")
		g.send("GET /page").says(name + "1")
		g.send("POST /pay", key).says("own2")
	}
}

func TestOneServiceNeverReplaysForAnother(t *testing.T) {
	g := newRig(t, twoUpstreams(t, signing("a"), signing("b"))+`routes:
  - {path: /*, host: a.example, upstream: a, idempotency: true, limit: {limits: [{name: n, limit: 1, period: 1h}]}}
  - {path: /*, upstream: b, idempotency: true}`, nil)
	g.send("POST http://a.example/pay", key).says("a1")
	g.send("POST http://b.example/pay", key).isProblem(problem.KeyReused)
	g.send("POST http://a.example/pay", key).says("a1") // which the spent limit replays
}

func TestEachServiceResolvesItsOwnKeys(t *testing.T) {
	asked := make(chan string, 100)
	resolver := func(name string) http.HandlerFunc {
		return forgetful(func(w http.ResponseWriter, _ *http.Request) {
			asked <- name
			fmt.Fprint(w, ran)
		})
	}
	file := twoUpstreams(t, resolver("a"), resolver("b")) + `routes:
  - {path: /a, upstream: a, idempotency: {resolve: /resolve, wait: 1m}}
  - {path: /b, upstream: b, idempotency: {resolve: /resolve, wait: 1m}}`
	g := newRig(t, file, nil)
	g.send("POST /b", key).isProblem(problem.UpstreamLost)
	g.send("POST /b", key).is(201)
	if name := <-asked; name != "b" || len(asked) > 0 {
		t.Errorf("asked %s and %d more", name, len(asked))
	}
	// The questions in the background go by these names.
	h := g.proxy.current.Load()
	for _, private := range []bool{false, true} {
		p, settings := &Proxy{privateStore: private}, h.table.Config.Routes[0].Idempotency
		if p.resolverName(h.upstreams["a"], settings) == p.resolverName(h.upstreams["b"], settings) {
			t.Errorf("both have one name, in a store that is private: %t", private)
		}
	}
}
