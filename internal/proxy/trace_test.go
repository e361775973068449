package proxy

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00"

func TestATracePassesOrIsStarted(t *testing.T) {
	g := newRig(t, "{}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["Traceparent"], r.Header["Tracestate"])
	})
	starts := func(flags string, headers ...string) {
		t.Helper()
		got := g.send("GET /", headers...).body
		if !regexp.MustCompile(`^\[00-[0-9a-f]{32}-[0-9a-f]{16}-`+flags+`\] \[\]$`).MatchString(got) || strings.Contains(got, parent[3:35]) {
			t.Errorf("with %q the upstream got %s", headers, got)
		}
	}
	g.send("GET /", "Traceparent: "+parent, "Tracestate: a=b").says("[" + parent + "] [a=b]")
	g.send("GET /", "B3: 1").says("[] []")
	starts("01")
	starts("01", "Traceparent: "+parent[:40], "Tracestate: a=b")
	starts("01", "Traceparent: "+parent, "Traceparent: "+parent)
	g.configure("tracing: {sample: 0}")
	starts("00")
	g.configure("tracing: false")
	g.send("GET /").says("[] []")
}

func TestEachAnswerHasItsOwnRequestID(t *testing.T) {
	g := newRig(t, "routes: [{path: /*, cache: {ttl: 1h}, idempotency: true}]", func(w http.ResponseWriter, r *http.Request) {
		w.Header()["X-Request-Id"] = r.Header["X-Request-Id"]
		fmt.Fprint(w, r.Header.Get("X-Request-Id"))
	})
	seen := map[string]bool{}
	fresh := func(a answer) string {
		t.Helper()
		id := strings.Join(a.header["X-Request-Id"], ",")
		if len(id) != 32 || seen[id] {
			t.Errorf("status %d has the ID %q", a.status, id)
		}
		seen[id] = true
		return id
	}
	for _, request := range []string{"GET /page", "POST /pay"} {
		first := g.send(request, key)
		first.says(fresh(first))
		fresh(g.send(request, key).says(first.body))
		g.send(request, key, "X-Request-Id: mine").is(200, "X-Request-Id: mine").says(first.body)
	}
	g.send("PUT /", "X-Request-Id: mine").says("mine")
	fresh(g.send("PUT /", "X-Request-Id: a b"))
	fresh(g.send("PUT /", "X-Request-Id: "+strings.Repeat("x", maxRequestID+1)))
	fresh(g.send("GET /../x").is(400))
}
