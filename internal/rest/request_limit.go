package rest

import (
	"context"
	"net/http"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

// answerCheck adds to shown what the limit middleware would tell the client. The record
// of a refused request is made to outlive the refusal, or its retry would run again.
func (s *session) answerCheck(ctx context.Context, c *clientRequest, subject core.Subject, d core.Decision, shown *oapi.PolicyDecision) {
	header := make(http.Header)
	for _, name := range []string{"Ratelimit", "Ratelimit-Policy"} {
		if lines := c.preset[name]; lines != nil {
			header[name] = lines
		}
	}
	gate.SetHeaders(header, d, false)
	shown.Headers = c.show(header)
	if d.Allowed() {
		return
	}
	p := gate.Refusal(d)
	key, err := format.ParseKey(c.Header["Idempotency-Key"])
	if err == nil && (p.Type == problem.LimitExceeded || p.Type == problem.OutOfCredit) {
		shown.Recorded, err = gate.KeepRecord(ctx, s.store, format.IdempotencyKey(subject.Tenant, subject.Caller, key), p.RetryAfter)
		if err != nil {
			p.RetryAfter = min(p.RetryAfter, gate.UnsureWait)
		}
	}
	shown.Response = c.refuse(p)
}
