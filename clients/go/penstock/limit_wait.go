package penstock

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// awaitTurn is Check with a wait. It does not first ask on the shared connection,
// which would count as a refusal and could begin a penalty.
func (c *Client) awaitTurn(ctx context.Context, subject core.Subject, charge core.Charge) (core.Decision, error) {
	if !isSpan(charge.Wait) {
		return core.Decision{}, errWait
	}
	cmd := chargeCommand("POLICY.CHECK", subject, charge, true).add("WITHTERMS", "WITHMETER")
	cmd.wait, cmd.inLine = max(timing.Within(ctx, charge.Wait), time.Millisecond), true
	cmd.unheard = func(r reply) { c.giveBack(subject, charge, r) }
	r, err := c.do(ctx, cmd.add("WAIT").millis("wait", cmd.wait))
	if err != nil {
		return core.Decision{}, err
	}
	f := r.fields()
	d := readDecision(&f, len(charge.Also) > 0)
	return d, f.end()
}

// giveBack undoes a check whose reply came when nobody waited for it any more. Its
// request was refused or given up, or is reported as one that passed in an outage.
func (c *Client) giveBack(subject core.Subject, charge core.Charge, r reply) {
	f := r.fields()
	whole := readDecision(&f, len(charge.Also) > 0)
	if f.end() != nil {
		return
	}
	undo := func(span time.Duration, call func(context.Context) error) {
		retry.Of(c).Go(context.Background(), retry.Task{Kind: retry.Withdrawal, For: span, Timeout: c.timeout, Call: call})
	}
	for check, d := range limit.Admitted(subject, charge, whole) {
		if d.Permit != 0 {
			undo(d.PermitTTL, func(ctx context.Context) error { return c.ReleasePermit(ctx, check.Subject, d.Permit) })
		}
		if delta, due := limit.TakeBack(&check.Charge, &d); due {
			span, idLife := retry.CorrectionTime, retry.CorrectionIDLife
			if d.Metered || limit.Paid(&d) {
				span, idLife = retry.MeterTime, retry.MeterIDLife
			}
			delta.ID, delta.IDTTL = rand.Text(), idLife
			undo(span, func(ctx context.Context) error { return c.Adjust(ctx, check.Subject, delta) })
		}
	}
}

// withdraw ends a wait on the server and then the connection. It hangs up only
// its own half at first, to hear of a reply that is already on its way.
func (c *conn) withdraw(p pending, timeout time.Duration, heard func(reply)) {
	defer c.close()
	defer time.AfterFunc(timeout, c.close).Stop()
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		p.overhear(heard)
	}
}
