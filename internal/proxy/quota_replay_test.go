package proxy

import (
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
