package routes

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestExplainUpstreamsAndCORS(t *testing.T) {
	table := load(t, `upstreams: {pay: {url: "http://pay:8080", timeout: 5s, rewrite_host: true}}
cors: {origins: "https://app.test", credentials: true}
tracing: {sample: 10%}
access_log: true
routes: [{path: /pay, methods: POST, upstream: pay}]`)
	const records = `Tracing     10% of the traces that the proxy starts are sampled
Access log  on (proxy only)
`
	for request, want := range map[string]string{
		"OPTIONS /pay https://app.test": `
Request     OPTIONS "/pay"
Route       POST /pay (line 5)
Upstream    pay at http://pay:8080, timeout 5s, with its name as Host (proxy only)
CORS        for https://app.test, with credentials
            this request from "https://app.test" is allowed
Preflight   the proxy answers it; it needs no token and spends no quota
`,
		"GET /other https://other.test": `
Request     GET "/other"
Route       none, so the request passes untouched
Upstream    that of --upstream, or a 404 without it (proxy only)
CORS        for https://app.test, with credentials
            this request from "https://other.test" is not allowed
`,
	} {
		words := strings.Fields(request)
		r := httptest.NewRequest(words[0], words[1], nil)
		r.Header = http.Header{"Origin": {words[2]}, "Access-Control-Request-Method": {"POST"}}
		got, err := table.Explain(r, time.Now())
		if diff := testkit.Diff(want[1:]+records, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", request, err, diff)
		}
	}
}
