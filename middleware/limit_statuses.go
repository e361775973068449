package middleware

import (
	"context"
	"net/http"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// check charges the items. A request that a policy with CountStatuses refuses is
// checked again when one in flight is refunded. The attempt is nil without that option.
func (all limiters) check(ctx context.Context, items []gate.Item) (*gate.Ruling, *gate.Attempt, error) {
	var attempt *gate.Attempt
	for i := range items {
		if m := all[items[i].Index]; attempt == nil && len(m.CountStatuses) > 0 {
			attempt = m.attempts.Begin(items[i].Subject.Address)
		}
	}
	for {
		ruling, err := gate.Check(ctx, all[0].store, items...)
		if err != nil || ruling.Outcome != core.Refused || len(all[ruling.Refuser().Index].CountStatuses) == 0 || !attempt.Again(ctx) {
			return ruling, attempt, err
		}
	}
}

// refunder returns what gives the charge back in each policy whose CountStatuses
// lack the answer's status, or nil if none has that option. It runs before the
// answer is sent, so that the client's next request finds the room again.
func (all limiters) refunder(ctx context.Context, h http.Header, ruling *gate.Ruling, attempt *gate.Attempt) func(status int) {
	if attempt == nil {
		return nil
	}
	return func(status int) {
		refunded := false
		defer func() { attempt.End(refunded) }()
		if ctx.Err() != nil {
			return // the status may say only that the client has left
		}
		for i := range ruling.Verdicts {
			v := &ruling.Verdicts[i]
			if m := all[v.Index]; !m.counts(status) && limit.Charged(&v.Decision) {
				m.adjust(ctx, v, v.Refund())
				gate.ShowRefund(h, v)
				refunded = true
			} else if !m.counts(status) && v.Billed() {
				m.adjust(ctx, v, v.Refund())
			}
		}
	}
}

func (m *limiter) counts(status int) bool {
	return len(m.CountStatuses) == 0 || slices.Contains(m.CountStatuses, status)
}
