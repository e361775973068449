package penstock

import (
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
)

// Credit adds to a tenant's prepaid balance, once for each ID. It needs the admin role.
func (c *Client) Credit(ctx context.Context, credit core.Credit) (core.Credited, error) {
	r, err := c.do(ctx, newCommand(repeatable, "POLICY.CREDIT", credit.Policy).add(credit.Tenant, credit.Name).int(credit.Amount).add(credit.ID))
	if err != nil {
		return core.Credited{}, err
	}
	f := r.fields()
	credited := core.Credited{Balance: f.int(), Duplicate: f.int() != 0}
	return credited, f.end()
}
