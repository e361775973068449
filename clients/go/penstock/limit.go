package penstock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

var _ core.Limiter = (*Client)(nil)

// Check implements [core.Limiter]. A check that the server gets to only after
// the deadline of ctx charges nothing. After a lost reply a charge is sent again
// only if it has an ID for each policy; otherwise the call fails and may have been charged.
func (c *Client) Check(ctx context.Context, subject core.Subject, charge core.Charge) (core.Decision, error) {
	if charge.Wait != 0 {
		return c.awaitTurn(ctx, subject, charge)
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		var cancel context.CancelFunc
		deadline = time.Now().Add(c.timeout)
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	for {
		cmd := chargeCommand("POLICY.CHECK", subject, charge, true).add("WITHTERMS", "WITHMETER", "DEADLINE").int(c.links.clock.before(deadline))
		cmd.unheard = func(r reply) { c.giveBack(subject, charge, r) }
		r, err := c.do(ctx, cmd)
		if err != nil {
			return core.Decision{}, err
		}
		f := r.fields()
		d := readDecision(&f, len(charge.Also) > 0)
		c.links.clock.set(d.At)
		if err := f.end(); err != nil || d.Outcome != late {
			return d, err
		}
	}
}

// To a caller that still waits, late means that we misjudged the server's clock.
const late = "late"

func readDecision(f *fields, hasParts bool) core.Decision {
	d := core.Decision{Outcome: core.Outcome(f.text())}
	if d.Outcome == late {
		d.At = f.int()
		return d
	}
	d.Remaining, d.RetryAfter, d.Reset, d.Permit, d.PermitTTL = f.int(), f.millis(), f.millis(), core.Token(f.int()), f.millis()
	if hasParts {
		d.Parts = list(f, func(f *fields) core.Decision { return readDecision(f, false) })
		for i := range d.Parts {
			d.Limits = append(d.Limits, d.Parts[i].Limits...)
		}
	} else {
		d.Limits = list(f, readStatus)
	}
	d.DryRun, d.Tailored, d.At, d.Metered = f.int() != 0, f.int() != 0, f.int(), f.int() != 0
	return d
}

func readStatus(f *fields) core.Status {
	return core.Status{
		Name: f.text(), Algorithm: core.Algorithm(f.text()), Limit: f.int(), Period: f.millis(), Unit: f.text(),
		Remaining: f.int(), RetryAfter: f.millis(), Reset: f.millis(), Exceeded: f.int() != 0,
		Burst: f.int(), Per: core.Per(f.text()), DryRun: f.int() != 0, Penalty: f.millis(), PenaltyLeft: f.millis(),
	}
}

// Adjust implements [core.Limiter]. It treats a lost reply as Check does.
func (c *Client) Adjust(ctx context.Context, subject core.Subject, delta core.Charge) error {
	_, err := c.do(ctx, chargeCommand("POLICY.ADJUST", subject, delta, false))
	return err
}

// RenewPermit implements [core.Limiter].
func (c *Client) RenewPermit(ctx context.Context, subject core.Subject, permit core.Token) error {
	return c.confirm(ctx, subjectCommand(repeatable, "POLICY.RENEW", subject).add("PERMIT").token(permit), core.ErrNotOwner)
}

// ReleasePermit implements [core.Limiter].
func (c *Client) ReleasePermit(ctx context.Context, subject core.Subject, permit core.Token) error {
	return c.giveUp(ctx, subjectCommand(repeatable, "POLICY.RELEASE", subject).add("PERMIT").token(permit))
}

// Usage returns how much the subject has spent, and spends nothing.
func (c *Client) Usage(ctx context.Context, subject core.Subject) (core.Usage, error) {
	r, err := c.do(ctx, subjectCommand(repeatable, "POLICY.USAGE", subject).add("WITHTERMS", "WITHMETER"))
	if err != nil {
		return core.Usage{}, err
	}
	f := r.fields()
	usage := core.Usage{Plan: f.text(), Blocked: f.int() != 0, Exempt: f.int() != 0}
	usage.Limits = list(&f, func(f *fields) core.LimitUsage {
		return core.LimitUsage{Status: readStatus(f), Used: f.int(), Closed: list(f, readTotal)}
	})
	usage.Metered = list(&f, readMeterRow)
	return usage, f.end()
}

func readTotal(f *fields) core.PeriodTotal {
	return core.PeriodTotal{Start: time.UnixMilli(f.int()).UTC(), End: time.UnixMilli(f.int()).UTC(), Used: f.int()}
}

// Reset makes the named limits whole again for the subject. Without names it
// takes all that a check would charge, but for [core.PerAll] limits, unless the
// subject has no tenant, caller or address. It needs the admin role.
func (c *Client) Reset(ctx context.Context, subject core.Subject, limits ...string) error {
	_, err := c.do(ctx, subjectCommand(onlyOnce, "POLICY.RESET", subject).each("ONLY", "limit", limits))
	return err
}

func chargeCommand(name string, subject core.Subject, charge core.Charge, check bool) *command {
	hasIDs := charge.ID != "" && !slices.ContainsFunc(charge.Also, func(also core.Check) bool { return also.Charge.ID == "" })
	cmd := subjectCommand(resend(hasIDs), name, subject).charge(charge, check)
	for i, also := range charge.Also {
		if len(also.Charge.Also) > 0 { // the wire cannot say that
			cmd.err = &core.InvalidError{Field: fmt.Sprintf("also[%d].also", i), Reason: "may be given only for the first policy"}
		}
		if also.Charge.Wait != 0 {
			cmd.err = &core.InvalidError{Field: fmt.Sprintf("also[%d].wait", i), Reason: "may be given only for the first policy"}
		}
		cmd.add("AND", also.Subject.Policy).subject(also.Subject).charge(also.Charge, check)
	}
	return cmd
}

func (c *command) charge(charge core.Charge, check bool) *command {
	c.intOption("COST", charge.Cost).textOption("ID", charge.ID).millisOption("IDTTL", "id_ttl", charge.IDTTL).flag("DRYRUN", check && charge.DryRun)
	if !check && charge.Wait != 0 {
		c.err = &core.InvalidError{Field: "wait", Reason: "applies only to a check"}
	}
	c.millisOption("PAUSE", "pause", charge.Pause)
	for unit, amount := range charge.Units {
		c.add("UNIT", unit).int(amount)
	}
	c.intOption("AT", charge.At).flag("METERONLY", charge.MeterOnly).flag("DOUBTED", charge.Doubted).intOption("ADMITTED", charge.Admitted)
	return c.intOption("UNDO", charge.Undo).flag("UNVERIFIED", charge.Unverified).flag("VERIFIED", charge.Verified)
}

func subjectCommand(resend resend, name string, s core.Subject) *command {
	return newCommand(resend, name, s.Policy).subject(s)
}

func (c *command) subject(s core.Subject) *command {
	c.textOption("TENANT", s.Tenant).textOption("CALLER", s.Caller).textOption("ADDRESS", s.Address)
	for _, l := range s.Limits {
		if l.Algorithm == core.Balance || l.NotifyAt != "" {
			c.err = core.ValidateLimits(s.Limits) // they are for named policies
		}
		c.add("LIMIT", l.Name, string(cmp.Or(l.Algorithm, core.FixedWindow))).int(l.Limit)
		if l.Calendar == "" {
			c.millis("period", l.Period)
		} else if c.add(string(l.Calendar)); l.Period != 0 {
			c.err = core.ValidateLimits(s.Limits) // the wire cannot say both
		}
		c.intOption("BURST", l.Burst).textOption("PER", string(l.Per)).textOption("COUNTS", l.Unit).
			textOption("ZONE", l.TimeZone).millisOption("PENALTY", "penalty", l.Penalty).flag("DURABLE", l.Durable).flag("SHADOW", l.DryRun)
	}
	return c
}
