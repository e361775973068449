package command

import (
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/policy"
)

// prepareUsage hides a tenant that the access key may not see.
func prepareUsage(c *Call) error {
	if err := preparePolicy(policy.Read)(c); err != nil {
		return err
	}
	op, viewer := c.State.(*policy.Op), node.Viewer{Node: c.Node, Grant: c.session.grant}
	if c.nested {
		viewer.Tx = c.Tx
	}
	if err := viewer.Mask(c.session.ctx, &op.Subject); err != nil {
		return err
	}
	err := c.Node.Policies.Prepare(op)
	c.keys = append(c.keys[:0], op.Keys()...)
	return err
}
