package penstock

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

var _ core.Meters = (*Client)(nil)

// Meters implements [core.Meters]. It needs the admin role.
func (c *Client) Meters(ctx context.Context, q core.MeterQuery) (rows []core.MeterRow, next string, err error) {
	cmd := newCommand(repeatable, "POLICY.METERS").timeOption("FROM", q.From).timeOption("TO", q.To).
		textOption("TENANT", q.Tenant).textOption("POLICY", q.Policy).textOption("AFTER", q.After).intOption("COUNT", int64(q.PageSize))
	cmd.largeReply = true // and slow, so it must not hold up checks
	r, err := c.do(ctx, cmd)
	if err != nil {
		return nil, "", err
	}
	f := r.fields()
	next, rows = f.text(), list(&f, readMeterRow)
	return rows, next, f.end()
}

func readMeterRow(f *fields) core.MeterRow {
	return core.MeterRow{Day: time.UnixMilli(f.int()).UTC(), Tenant: f.text(), Policy: f.text(), Unit: f.text(), Amount: f.int()}
}

// unbill takes off the meters and balances a check whose reply came when nobody waited for it.
// Its request was refused, or is reported as one that passed in an outage.
func (c *Client) unbill(subject core.Subject, charge core.Charge, r reply) {
	for check, d := range admitted(subject, charge, r) {
		paid := spendsBalance(&d)
		if check.Charge.ID != "" || !paid && !d.Metered { // with an ID it counts once anyway
			continue
		}
		delta := limit.Refund(&check.Charge)
		delta.ID, delta.IDTTL = rand.Text(), retry.MeterIDLife
		delta.At, delta.Admitted, delta.MeterOnly = d.At, d.At, !paid
		retry.Of(c).Go(context.Background(), retry.Task{Kind: retry.Correction, For: retry.MeterTime, Timeout: c.timeout,
			Call: func(ctx context.Context) error { return c.Adjust(ctx, check.Subject, delta) }})
	}
}

// spendsBalance reports whether a check has charged a balance.
func spendsBalance(d *core.Decision) bool {
	return slices.ContainsFunc(d.Limits, func(s core.Status) bool { return s.Algorithm == core.Balance && !s.Exceeded }) && limit.Charged(d)
}
