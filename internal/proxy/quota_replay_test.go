package proxy

import (
	"io"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

func TestRetryIsReplayedPastASpentQuota(t *testing.T) {
	g := newRig(t, "routes: [{path: /*, idempotency: {key: {header: X-Order}}, limit: {limits: [{name: m, limit: 1, period: month}]}}]", numbered())
	g.send("POST /pay a", "X-Order: 1").says("1")
	g.send("POST /pay a", "X-Order: 1").is(200, "Idempotent-Replayed: true").says("1")
	g.send("POST /pay b", "X-Order: 1").isProblem(problem.LimitExceeded)
	g.send("POST /pay a", "X-Order: 2").isProblem(problem.LimitExceeded)
	g.wantCalls(1)
}

func TestACompletionIsReplayedPastTheQuotaThatItSpent(t *testing.T) {
	g := newRig(t, strings.Replace(tokenRoutes, "1000000", "10000", 1), model(func(io.Writer) {}))
	const (
		silent = `POST /v1/chat/completions {"stream":true}`
		asking = `POST /v1/chat/completions {"stream_options":{"include_usage":1},"stream":true}`
	)
	for _, replayed := range []string{"", "true"} {
		g.send(silent, customer, "Idempotency-Key: a").is(200, "Idempotent-Replayed: "+replayed).says(wordChunk + lastChunk)
		g.send(asking, customer, "Idempotency-Key: b").is(200, "Idempotent-Replayed: "+replayed).says(wordChunk + usageChunk + lastChunk)
		g.awaitTokens(10000)
	}
	g.send(`POST /v1/chat/completions {"stream":true,"n":2}`, customer, "Idempotency-Key: a").isProblem(problem.LimitExceeded)
	g.wantCalls(2)
}
