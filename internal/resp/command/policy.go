package command

import (
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// preparePolicy returns the Prepare of a POLICY command, which leaves a
// prepared op in the call's state.
func preparePolicy(action policy.Action) func(*Call) error {
	return func(c *Call) error {
		op := local[policy.Op](c)
		if err := parsePolicy(c, action, &op.Request); err != nil {
			return err
		}
		if err := c.Node.Policies.Prepare(op); err != nil {
			return err
		}
		for _, key := range op.Keys() {
			c.Declare(key)
		}
		if c.State = op; op.Charge.Wait > 0 {
			c.turn = op.Turn(c.Space(), c.DB)
		}
		return nil
	}
}

func policyCheck(c *Call) error {
	op := c.State.(*policy.Op)
	var check backend.Op = op
	if c.turn != nil {
		check = c.turn
	}
	if err := check.Run(c.Tx); errors.Is(err, policy.ErrLate) {
		c.Array(2)
		c.Text("late")
		c.Int(c.Tx.Now())
		return nil
	} else if err != nil {
		return err
	}
	writeDecision(c, &op.Decision)
	return nil
}

// writeDecision writes the decision of each policy in place of the limits, if there are several.
func writeDecision(c *Call, d *core.Decision) {
	brief, terms := c.given("BRIEF"), c.given("WITHTERMS")
	switch {
	case brief && len(d.Parts) == 0:
		c.Array(6)
	case terms && !brief:
		c.Array(10 + oneIf(c.given("WITHMETER")))
	default:
		c.Array(7)
	}
	c.Text(string(d.Outcome))
	c.Int(d.Remaining)
	c.Int(d.RetryAfter.Milliseconds())
	c.Int(d.Reset.Milliseconds())
	c.Int(int64(d.Permit))
	c.Int(d.PermitTTL.Milliseconds())
	if len(d.Parts) > 0 {
		c.Array(len(d.Parts))
		for i := range d.Parts {
			writeDecision(c, &d.Parts[i])
		}
	} else if !brief {
		c.Array(len(d.Limits))
		for i := range d.Limits {
			limitStatus(c, &d.Limits[i], terms, 0)
		}
	}
	if terms && !brief {
		c.Bool(d.DryRun)
		c.Bool(d.Tailored)
		c.Int(c.Tx.Now())
		if c.given("WITHMETER") {
			c.Bool(d.Metered)
		}
	}
}

// limitStatus starts an array with the fields of s, and leaves room for more.
func limitStatus(c *Call, s *core.Status, terms bool, more int) {
	if terms {
		more += 5
	}
	c.Array(9 + more)
	c.Text(s.Name)
	c.Text(string(s.Algorithm))
	c.Int(s.Limit)
	c.Int(s.Period.Milliseconds())
	c.Text(s.Unit)
	c.Int(s.Remaining)
	c.Int(s.RetryAfter.Milliseconds())
	c.Int(s.Reset.Milliseconds())
	c.Bool(s.Exceeded)
	if terms {
		c.Int(s.Burst)
		c.Text(string(s.Per))
		c.Bool(s.DryRun)
		c.Int(s.Penalty.Milliseconds())
		c.Int(s.PenaltyLeft.Milliseconds())
	}
}

func policyOK(c *Call) error {
	if err := c.State.(*policy.Op).Run(c.Tx); err != nil {
		return err
	}
	c.OK()
	return nil
}

func policyPermit(c *Call) error { return c.Owned(c.State.(*policy.Op).Run(c.Tx)) }

func policyUsage(c *Call) error {
	op := c.State.(*policy.Op)
	if err := op.Run(c.Tx); err != nil {
		return err
	}
	c.Array(4 + oneIf(c.given("WITHMETER")))
	c.Text(op.Usage.Plan)
	c.Bool(op.Usage.Blocked)
	c.Bool(op.Usage.Exempt)
	c.Array(len(op.Usage.Limits))
	for _, l := range op.Usage.Limits {
		limitStatus(c, &l.Status, c.given("WITHTERMS"), 2)
		c.Int(l.Used)
		c.Array(len(l.Closed))
		for _, total := range l.Closed {
			c.Array(3)
			c.Int(total.Start.UnixMilli())
			c.Int(total.End.UnixMilli())
			c.Int(total.Used)
		}
	}
	if c.given("WITHMETER") {
		writeMeterRows(c, op.Usage.Metered)
	}
	return nil
}
