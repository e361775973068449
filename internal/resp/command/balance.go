package command

import (
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/policy"
)

func parseCredit(c *Call, r *policy.Request) error {
	p := c.Parse(1)
	*r = policy.CreditRequest(core.Credit{
		Policy: policyText(&p, ""), Tenant: policyText(&p, ""), Name: policyText(&p, ""),
		Amount: p.Between("amount", 1, core.MaxCount), ID: policyText(&p, ""),
	})
	r.Namespace = c.Namespace
	return p.End()
}

func policyCredit(c *Call) error {
	op := c.State.(*policy.Op)
	if err := op.Run(c.Tx); err != nil {
		return err
	}
	c.Array(2)
	c.Int(op.Credited.Balance)
	c.Bool(op.Credited.Duplicate)
	return nil
}
