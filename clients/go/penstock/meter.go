package penstock

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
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
	f := r.fields()
	d := readDecision(&f, len(charge.Also) > 0)
	if f.end() != nil || !d.Allowed() {
		return
	}
	parts := d.Parts
	if len(parts) == 0 {
		parts = []core.Decision{d}
	}
	for i, check := range append([]core.Check{{Subject: subject, Charge: charge}}, charge.Also...) {
		if i >= len(parts) || check.Charge.ID != "" { // with an ID it counts once anyway
			continue
		}
		paid := spendsBalance(parts[i].Limits)
		if !paid && !parts[i].Metered {
			continue
		}
		s := check.Subject
		if s.Tenant == "" && s.Caller == "" && s.Address == "" {
			s.Tenant = subject.Tenant
		}
		delta := core.Charge{Cost: -max(check.Charge.Cost, 1), Units: map[string]int64{}, At: d.At, Admitted: d.At, MeterOnly: !paid, ID: rand.Text(), IDTTL: retry.MeterTime}
		for unit, n := range check.Charge.Units {
			delta.Units[unit] = -n
		}
		retry.Of(c).Go(context.Background(), retry.Task{Kind: retry.Correction, For: retry.MeterTime, Timeout: c.timeout,
			Call: func(ctx context.Context) error { return c.Adjust(ctx, s, delta) }})
	}
}

// spendsBalance reports whether an allowed check with these limits has charged a balance.
func spendsBalance(limits []core.Status) bool {
	return slices.ContainsFunc(limits, func(s core.Status) bool { return s.Algorithm == core.Balance && !s.Exceeded }) &&
		!slices.ContainsFunc(limits, func(s core.Status) bool { return s.Exceeded && !s.DryRun })
}
