package proxy

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const (
	tokenRoutes = `
policies: {llm: {limits: [{name: tokens, unit: tokens, limit: 1000000, period: 1h}]}}
routes:
  - path: /*
    tenant: {header: X-Customer}
    limit: {policy: llm, units: {tokens: {estimate: 500, json: [/usage/total_tokens]}}}
    idempotency: true
`
	customer = "X-Customer: acme"

	wordChunk  = `data: {"choices":[{"delta":{"content":"hi"}}]}` + "\n\n"
	usageChunk = `data: {"choices":[],"usage":{"total_tokens":5000}}` + "\n\n"
	lastChunk  = "data: [DONE]\n\n"
)

// model streams a completion of 5,000 tokens, and calls midway after its first chunk.
func model(midway func(io.Writer)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		out := io.Writer(w)
		switch coding := r.Header.Get("Accept-Encoding"); {
		case r.Header.Get("Range") != "", r.Header.Get("Upgrade") != "", strings.Contains(coding, "br"):
			fmt.Fprint(w, "an answer that cannot be read")
			return
		case coding == "gzip":
			w.Header().Set("Content-Encoding", coding)
			packed := gzip.NewWriter(w)
			defer packed.Close()
			out = packed
		}
		fmt.Fprint(out, wordChunk)
		w.(http.Flusher).Flush()
		if midway(out); strings.Contains(string(request), `"include_usage":true`) {
			fmt.Fprint(out, usageChunk)
		}
		fmt.Fprint(out, lastChunk)
	}
}

func (g *rig) awaitTokens(want int64) {
	g.t.Helper()
	testkit.Eventually(g.t, fmt.Sprint("a charge of ", want, " tokens"), func() bool {
		return testkit.Must(g.options.Store.Usage(g.t.Context(), core.Subject{Policy: "llm", Tenant: "acme"})).Limits[0].Used == want
	})
}

func TestHowAClientAsksDoesNotLowerItsBill(t *testing.T) {
	t.Parallel()
	const (
		silent = `POST /v1/chat/completions {"stream":true}`
		asking = `POST /v1/chat/completions {"stream":true,"stream_options":{"include_usage":true}}`
	)
	g := newRig(t, tokenRoutes, model(func(io.Writer) {}))
	g.send(asking, customer).says(wordChunk + usageChunk + lastChunk)
	g.send(asking, customer, "Accept-Encoding: br, gzip").is(200, "Content-Encoding: gzip")
	g.send(asking, customer, "Accept-Encoding: br", "Range: bytes=0-40", "Connection: upgrade", "Upgrade: websocket").is(200)
	g.send(silent, customer, "Accept-Encoding: gzip").says(wordChunk + lastChunk)
	g.send(`POST /v1/chat/%43ompletions/ {"stream":true,"stream_options":{"include_usage":false}}`, customer).says(wordChunk + lastChunk)
	g.send(`POST /v1/completions {"stream":true,"prompt":"`+strings.Repeat("x", 300_000)+`"}`, customer).says(wordChunk + lastChunk)
	g.awaitTokens(6 * 5000)

	g.send(silent, customer, key).says(wordChunk + lastChunk)
	g.send(silent, customer, key).is(200, "Idempotent-Replayed: true").says(wordChunk + lastChunk)
	g.send(`POST /v1/completions {"stream":true,"top_p":NaN}`, customer).isProblem(problem.Malformed)
	g.send(`POST /v1/responses {"background":true}`, customer).isProblem(problem.Malformed)
	g.awaitTokens(7 * 5000)
	g.wantCalls(7)
}

func TestAStreamPassesAtOnceAndIsChargedAfterAHangUp(t *testing.T) {
	t.Parallel()
	l := newLatch(t)
	g := newRig(t, tokenRoutes, model(func(w io.Writer) {
		l.hold()
		fmt.Fprint(w, strings.Repeat(wordChunk, 10_000))
	}))
	conn := g.open(`POST /v1/chat/completions {"stream":true}`, customer)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testkit.NoError(t, err)
	defer response.Body.Close()
	testkit.Must(io.ReadFull(response.Body, make([]byte, len(wordChunk))))
	conn.Close()
	l.release()
	g.awaitTokens(5000)
}

func TestMissingUsageIsCounted(t *testing.T) {
	t.Parallel()
	const series = `penstock_proxy_outcomes_total{middleware="limit",outcome="usage_missing",policy="llm"} `
	p := startProxy(t, numbered(), "--memory", "--metrics", "127.0.0.1:0", "--config", testkit.WriteFile(t, "f.yaml", tokenRoutes))
	p.monitors("/metrics", 200, series+"0")
	p.send("POST /", customer).says("1")
	p.monitors("/metrics", 200, series+"1")
}
