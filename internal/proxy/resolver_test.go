package proxy

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const (
	ran    = `{"outcome": "ran", "response": {"status": 201, "headers": {"Location": ["/1"]}, "body": "cGFpZA==", "encoding": "base64"}}`
	notRun = `{"outcome": "not_run"}`
)

// forgetful loses each first attempt, and has a resolver.
func forgetful(resolve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch attempt := r.Header.Get("Idempotency-Attempt"); {
		case strings.HasSuffix(r.URL.Path, "/resolve"):
			resolve(w, r)
		case attempt == "1":
			hangUp()
		default:
			fmt.Fprint(w, "attempt ", attempt)
		}
	}
}

func saying(answer string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) }
}

func TestResolverIsAskedOnceAcrossProxies(t *testing.T) {
	config, target := idempotent("resolve: /resolve, wait: 1m"), "/"+strings.Repeat("a%2f", 100)+"?b=c&d"
	for answer, want := range map[string]struct {
		status int
		body   string
		calls  int64
	}{ran: {201, "paid", 2}, notRun: {200, "attempt 2", 3}} {
		a := newRig(t, config, forgetful(func(w http.ResponseWriter, r *http.Request) {
			got := fmt.Sprintf("%s %s%s %s %s", r.Method, r.Host, r.RequestURI, r.Header.Get("Content-Type"), testkit.Must(io.ReadAll(r.Body)))
			if got != `POST shop.example/api/resolve application/json {"attempt":1,"caller":"","key":"k","method":"PUT","target":"`+target+`","tenant":"acme"}` {
				t.Errorf("asked %s", got)
			}
			fmt.Fprint(w, answer)
		}), func(o *Options) { o.Upstream.Path = "/api/" })
		b := a.another(config)
		a.send("PUT "+target, key, "X-Tenant: acme").isProblem(problem.UpstreamLost)
		if counts := together(20, []*rig{a, b}, "PUT "+target, key, "X-Tenant: acme"); counts[want.status] != 20 {
			t.Errorf("statuses: %v", counts)
		}
		b.send("PUT "+target, key, "X-Tenant: acme").is(want.status, "Idempotent-Replayed: true").says(want.body)
		a.wantCalls(want.calls)
	}
}

func TestOtherAnswersOfAResolverChangeNothing(t *testing.T) {
	resolvers := []http.HandlerFunc{
		func(http.ResponseWriter, *http.Request) { hangUp() },
		func(w http.ResponseWriter, _ *http.Request) { http.Error(w, notRun, http.StatusNotFound) },
		func(w http.ResponseWriter, _ *http.Request) { http.Error(w, notRun, http.StatusCreated) },
		func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/a/resolve", http.StatusTemporaryRedirect)
		},
	}
	for _, answer := range []string{
		"", "null", "{}", "<html>", notRun + "{}", notRun[:len(notRun)-1], `{"Outcome": "not_run"}`, `{"outcome": "NOT_RUN"}`,
		`{"outcome": "ran", "outcome": "not_run"}`, `{"outcome": "ran"}`, `{"outcome": "ran", "response": {}}`,
		`{"outcome": "not_run", "response": {"status": 201}}`, `{"outcome": "ran", "response": {"status": 600}}`,
		`{"outcome": "ran", "response": {"status": 201, "body": {}}}`, `{"outcome": "ran", "response": {"status": 201, "bdoy": "a"}}`,
		`{"outcome": "ran", "response": {"status": 201, "encoding": "hex"}}`, `{"outcome": "ran", "response": {"status": 201, "headers": {"a b": ["c"]}}}`,
		`{"outcome": "ran", "response": {"status": 201, "body": "` + strings.Repeat("x", 1024) + `"}}`,
	} {
		resolvers = append(resolvers, saying(answer))
	}
	var current, asked atomic.Int64
	g := newRig(t, idempotent("resolve: /resolve, wait: 1m, max_response_size: 1KiB"), forgetful(func(w http.ResponseWriter, r *http.Request) {
		i := current.Load()
		asked.Store(i + 1)
		resolvers[i](w, r)
	}))
	g.send("POST /", key)
	for i := range resolvers {
		current.Store(int64(i))
		testkit.Eventually(t, "a question", func() bool { // one in the background may have come in between
			g.elapsed.Add(int64(time.Second))
			g.send("POST /", key).isProblem(problem.OutcomeUnknown)
			return asked.Load() > int64(i)
		})
	}
}

func TestClientsCannotReachAResolver(t *testing.T) {
	g := newRig(t, "routes: [{path: /pay, host: pay.example, idempotency: {resolve: /x/resolve}}, {path: /x/*, methods: PUT, idempotency: {}}]", numbered())
	for _, target := range []string{
		"/x/resolve", "/x/resolve/", "/x/resolve?a", "/X/Resolve", "//x//resolve", "/x/%72esolve", "/x%2Fresolve", `/x\resolve`, "/x/./resolve",
		"/a/../x/resolve", "/a/%2e%2e/x/resolve", "/x;a/resolve;b", "/x/resolve#a", "/x/resolve.json", "/x/resolve.", "/x/resolve%20",
		"/x/resolve/more", "/x/resolve/..", "http://other.example/x/resolve",
	} {
		for _, method := range []string{"POST", "PUT", "GET", "post"} {
			g.send(method + " " + target).isProblem(problem.NotFound)
		}
	}
	g.wantCalls(0)
	g.send("POST /x/resolver").is(200)
	g.send("POST /resolve").is(200)
}

func TestReloadEndsTheOldResolvers(t *testing.T) {
	g := newRig(t, idempotent("resolve: /resolve"), numbered())
	old := g.proxy.current.Load()
	g.configure(idempotent(""))
	if old.inForce.Err() == nil || g.proxy.current.Load().inForce.Err() != nil {
		t.Error("only the resolvers of the old config should have been told to end")
	}
}

func TestKeysOfAKilledProxyAreResolved(t *testing.T) {
	for name, store := range map[string]func(*testing.T) []string{
		"own":    func(t *testing.T) []string { return []string{"--data", t.TempDir()} },
		"server": func(t *testing.T) []string { return []string{"--server", testkit.Serve(t, "--memory").RESP} },
		"valkey": func(t *testing.T) []string { return []string{"--backend", testkit.StartValkey(t).URL + "?timeout=30s"} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l, asked := newLatch(t), make(chan struct{}, 100)
			service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/resolve" {
					l.hold()
					return
				}
				fmt.Fprint(w, ran)
				asked <- struct{}{}
			}))
			t.Cleanup(service.Close)
			args := append(store(t), "--config", testkit.WriteFile(t, "f.yaml", idempotent("lock: 1s, wait: 1m, resolve: /resolve")))
			p := startProxy(t, nil, append(args, "--upstream", service.URL)...)
			p.open("POST /", key)
			<-l.arrived
			p.Kill()

			if name == "server" {
				startProxy(t, func(http.ResponseWriter, *http.Request) { t.Error("another service was asked") }, args...)
			}
			p = startProxy(t, nil, append(args, "--upstream", service.URL)...)
			testkit.Eventually(t, "the question", func() bool { return len(asked) > 0 })
			p.send("POST /", key).is(201, "Location: /1").says("paid")
		})
	}
}
