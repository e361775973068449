package penstock

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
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
