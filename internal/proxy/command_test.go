package proxy

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A process is "penstock proxy" as a user runs it.
type process struct {
	*testkit.Process
	*rig
}

func startProxy(t *testing.T, upstream http.HandlerFunc, args ...string) process {
	service := httptest.NewServer(upstream)
	t.Cleanup(service.Close)
	p := testkit.Penstock(t, append([]string{"proxy", "--listen", "127.0.0.1:0", "--upstream", service.URL}, args...)...)
	return process{p, &rig{t: t, addr: p.WaitLog("ready")["listen"].(string)}}
}

func TestOwnStoreOutlivesACrash(t *testing.T) {
	t.Parallel()
	l, next := newLatch(t), numbered()
	upstream := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			l.hold()
		}
		next(w, r)
	}
	args := []string{"--data", t.TempDir(), "--config", testkit.WriteFile(t, "f.yaml", idempotent("lock: 1s"))}
	p := startProxy(t, upstream, args...)
	p.send("POST /", key).says("1")
	p.open("POST /slow", "Idempotency-Key: cut")
	<-l.arrived
	p.Kill()

	p = startProxy(t, upstream, args...)
	p.send("POST /", key).is(200, "Idempotent-Replayed: true").says("1")
	testkit.Eventually(t, "the lock to lapse", func() bool {
		return p.send("POST /slow", "Idempotency-Key: cut").is(409).problem == problem.OutcomeUnknown
	})
}

func TestProxiesShareValkey(t *testing.T) {
	t.Parallel()
	next, config := numbered(), "policies: {api: {limits: [{name: n, limit: 2, period: 1h}]}}\n"+
		"routes: [{path: /*, limit: {policy: api, timeout: 30s}, idempotency: {}}]"
	args := []string{"--backend", testkit.StartValkey(t).URL + "?timeout=30s", "--config", testkit.WriteFile(t, "f.yaml", config)}
	first, second := startProxy(t, next, args...), startProxy(t, next, args...)
	first.send("POST /", key).is(200).says("1")
	second.send("POST /", key).is(200, "Idempotent-Replayed: true").says("1")
	first.send("POST /", "Idempotency-Key: another").is(429)
}

func TestServerMayBeAListOfNodes(t *testing.T) {
	t.Parallel()
	nodes := "127.0.0.1:0, " + testkit.Serve(t, "--memory").RESP // nothing can listen on the first
	p := startProxy(t, numbered(), "--server", nodes, "--config", testkit.WriteFile(t, "f.yaml", idempotent("timeout: 1m")))
	testkit.Eventually(t, "the second node to answer", func() bool { return p.send("POST /", key).status == http.StatusOK })
	p.send("POST /", key).is(200, "Idempotent-Replayed: true").says("1")
}

func TestStopLetsRequestsFinish(t *testing.T) {
	t.Parallel()
	l := newLatch(t)
	args := []string{"--data", t.TempDir(), "--config", testkit.WriteFile(t, "f.yaml", idempotent(""))}
	p := startProxy(t, func(http.ResponseWriter, *http.Request) { l.hold() }, args...)
	conn := p.open("POST /", key)
	<-l.arrived
	p.Signal(syscall.SIGTERM)
	p.WaitLog("stopping")
	l.release()
	p.read(conn).is(200)
	if code := p.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	startProxy(t, numbered(), args...).send("POST /", key).is(200, "Idempotent-Replayed: true")
}

func TestReloads(t *testing.T) {
	t.Parallel()
	const limited = "policies: {api: {limits: [{name: n, limit: %s, period: 1h}]}}\nroutes: [{path: /*, limit: api}]"
	file := testkit.WriteFile(t, "f.yaml", fmt.Sprintf(limited, "1"))
	rewrite := func(limit string) {
		if err := os.WriteFile(file, fmt.Appendf(nil, limited, limit), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p := startProxy(t, numbered(), "--memory", "--config", file)
	p.send("GET /").is(200)

	rewrite("many")
	p.WaitLog("config not reloaded; the previous one stays in force")
	p.send("GET /").is(429)
	rewrite("2")
	p.WaitLog("config reloaded")
	p.send("GET /").is(200)
	p.send("GET /").is(429)

	p.Signal(syscall.SIGHUP)
	testkit.Eventually(t, "the signal", func() bool { return len(p.Logs("config reloaded")) == 2 })
}

func TestProxiesOnAServerThatFails(t *testing.T) {
	ca := testkit.NewCA(t)
	cert, certKey := ca.Issue("server")
	t.Setenv("SHOP_KEY", "the-secret-of-the-shop")
	file := testkit.WriteFile(t, "f.yaml", `
policies: {api: {limits: [{name: n, limit: 10, period: 1h}]}, spare: {limits: [{name: n, limit: 1, period: 1h}]}}
access_keys: [{name: shop, secret_env: SHOP_KEY, namespace: shop}]
routes:
  - {path: /quota, limit: {policy: api, timeout: 1m}}
  - {path: /allow, limit: {policy: api, on_outage: allow}}
  - {path: /local, limit: {policy: spare}}
  - {path: /deny, limit: {policy: api, on_outage: deny}}
  - {path: /*, idempotency: {wait: 1m, timeout: 1m}, cache: {ttl: 1h, wait: 1m, timeout: 1m}}
`)
	server := testkit.Serve(t, "--config", file, "--tls-cert", cert, "--tls-key", certKey)
	upstream, args := numbered(), []string{"--config", file, "--server", server.RESP, "--server-ca", ca.File}
	if p := testkit.Penstock(t, append([]string{"proxy", "--listen", "127.0.0.1:0", "--upstream", testkit.FreeAddr(t), "--key", "wrong"}, args...)...); p.Wait() != 1 {
		t.Error("a proxy with a wrong key did not fail")
	}
	t.Setenv("PENSTOCK_KEY", os.Getenv("SHOP_KEY"))
	proxies := []*rig{startProxy(t, upstream, args...).rig, startProxy(t, upstream, args...).rig}

	together(20, proxies, "POST /orders", key)
	together(20, proxies, "GET /menu")
	proxies[0].send("GET /third").says("3")
	if counts := together(30, proxies, "GET /quota"); counts[200] != 10 || counts[429] != 20 {
		t.Errorf("statuses: %v", counts)
	}

	server.Kill()
	p := startProxy(t, upstream, args...)
	p.send("GET /allow").is(200)
	p.send("GET /deny").isProblem(problem.Unavailable)
	p.send("GET /local").is(200)
	p.send("GET /local").is(429)

	server.Restart()
	testkit.Eventually(t, "the proxy to recover", func() bool { return p.send("POST /orders", key).body == "1" })
}

func TestServesTLS(t *testing.T) {
	t.Parallel()
	ca := testkit.NewCA(t)
	cert, certKey := ca.Issue("proxy")
	p := startProxy(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("X-Forwarded-Proto"), " ", r.RequestURI)
	},
		"--memory", "--config", testkit.WriteFile(t, "f.yaml", everything), "--tls-cert", cert, "--tls-key", certKey)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: ca.ClientConfig(), ForceAttemptHTTP2: true}}
	defer client.CloseIdleConnections()
	response := testkit.Must(client.Get("https://" + p.addr + "/a%2Fb"))
	defer response.Body.Close()
	if body := string(testkit.Must(io.ReadAll(response.Body))); body != "https /a%2Fb" || response.ProtoMajor != 2 {
		t.Errorf("got %q over %s", body, response.Proto)
	}
}

func TestCommandLines(t *testing.T) {
	t.Parallel()
	names := strings.NewReplacer(
		"GOOD", testkit.WriteFile(t, "good.yaml", "routes: [{path: /a}, {path: /a}]"),
		"BAD", testkit.WriteFile(t, "bad.yaml", "routes:\n  - pth: /a"),
		"PROXY", "proxy --listen 127.0.0.1:0 --upstream "+testkit.FreeAddr(t),
	)
	for line, want := range map[string]struct {
		code int
		text string
	}{
		"config check GOOD":                                           {0, "routes[1]: is never used"},
		"config check GOOD --strict":                                  {1, "has warnings"},
		"config check BAD":                                            {1, `bad.yaml:2: routes[0].pth: unknown field; did you mean "path"?`},
		"explain --config GOOD get shop.example//a":                   {0, "/a (line 1)"},
		"explain --config GOOD GET /a -H X-Tenant":                    {2, "Name: value"},
		"PROXY --memory --config BAD":                                 {1, "bad.yaml:2: routes[0].pth"},
		"PROXY --memory":                                              {2, `"config"`},
		"PROXY --config GOOD --memory --key k":                        {2, "need --server"},
		"PROXY --config GOOD --memory --insecure":                     {2, "needs --http"},
		"PROXY --config GOOD --memory --http :0":                      {1, "no access keys"},
		"PROXY --config GOOD --server 127.0.0.1:0 --http 127.0.0.1:0": {2, "own store"},
		"PROXY --config GOOD --memory --upstream ftp://a":             {2, "http or https"},
		"PROXY --config GOOD --memory --server 127.0.0.1:0":           {2, "none of the others"},
	} {
		p := testkit.Penstock(t, strings.Fields(names.Replace(line))...)
		if code := p.Wait(); code != want.code || !strings.Contains(p.Output(), want.text) {
			t.Errorf("%s: exit code %d, want %d with %q", line, code, want.code, want.text)
		}
	}
}
