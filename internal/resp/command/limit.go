package command

import (
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/policy"
)

func limitCommands() []Command {
	const (
		subject = "policy [TENANT t] [CALLER c] [ADDRESS a] [LIMIT name algorithm limit period [BURST n] " +
			"[PER tenant|caller|address|all] [COUNTS unit] [ZONE tz] [PENALTY ms] [DURABLE] [SHADOW]]..."
		charge = " [COST n] [UNIT name n]... [ID id [IDTTL ms]] [VERIFIED | UNVERIFIED]"
	)
	return []Command{
		{
			Name: "LIMIT", Arity: -4, Flags: Write | Overlaps, Keys: OneKey, Run: limitCmd,
			Syntax:  "key max window_ms [SLIDING|TOKENS] [COST n] [WITHRETRY]",
			Summary: "Charges a rate limit and answers what is left, or nil if it refuses.",
		},
		{
			Name: "POLICY.CHECK", Arity: -2, Flags: Write | Overlaps, Prepare: preparePolicy(policy.Check), Run: policyCheck,
			Syntax:  subject + charge + " [DRYRUN] [AND policy ...]... [BRIEF] [WITHTERMS [WITHMETER]] [DEADLINE ms]",
			Summary: "Charges every limit of a policy, or none if one refuses. Each `AND` adds a policy, with its own options, to the same step. `BRIEF` leaves out the status of each limit.",
		},
		{
			Name: "POLICY.ADJUST", Arity: -2, Flags: Write | Overlaps, Prepare: preparePolicy(policy.Adjust), Run: policyOK,
			Syntax:  subject + charge + " [UNDO now_ms] [AT now_ms] [METERONLY] [DOUBTED] [ADMITTED unix_ms]",
			Summary: "Corrects an earlier charge by signed amounts, into debt if need be. `UNDO` takes back the charge of the check that answered `now_ms`, only where it still counts.",
		},
		{
			Name: "POLICY.RENEW", Arity: -4, Flags: Write | Overlaps, Prepare: preparePolicy(policy.Renew), Run: policyPermit,
			Syntax:  subject + " PERMIT token",
			Summary: "Restarts the life of a concurrency permit.",
		},
		{
			Name: "POLICY.RELEASE", Arity: -4, Flags: Write | Overlaps, Prepare: preparePolicy(policy.Release), Run: policyPermit,
			Syntax:  subject + " PERMIT token",
			Summary: "Frees a concurrency permit.",
		},
		{
			Name: "POLICY.USAGE", Arity: -2, Prepare: prepareUsage, Run: policyUsage,
			Syntax:  subject + " [WITHTERMS] [WITHMETER]",
			Summary: "Reads what is used of each limit, and the totals of closed periods, without spending.",
		},
		{
			Name: "POLICY.METERS", Arity: -1, Flags: NoTx | NoMulti | NoScript, Role: access.Admin, Run: policyMeters,
			Syntax:  "[FROM unix_ms] [TO unix_ms] [TENANT tenant] [POLICY policy] [AFTER cursor] [COUNT n]",
			Summary: "Answers the cursor of the next page, and the rows of the meters: day, tenant, policy, unit and amount.",
		},
		{
			Name: "POLICY.CREDIT", Arity: 6, Flags: Write, Role: access.Admin, Prepare: preparePolicy(policy.Credit), Run: policyCredit,
			Syntax:  "policy tenant name amount id",
			Summary: "Adds to a prepaid balance, once for each ID. It answers the balance, and 1 if the ID was known.",
		},
		{
			Name: "POLICY.RESET", Arity: -2, Flags: Write, Role: access.Admin, Prepare: preparePolicy(policy.Reset), Run: policyOK,
			Syntax:  subject + " [ONLY name]...",
			Summary: "Makes a subject's allowances whole again.",
		},
	}
}

func limitCmd(c *Call) error {
	p := c.Parse(2)
	l := core.Limit{Limit: p.Between("max", 1, core.MaxCount), Period: p.Millis("window_ms")}
	cost, withRetry := int64(1), false
	for p.More() {
		switch {
		case l.Algorithm == "" && p.Word("SLIDING"):
			l.Algorithm = core.SlidingWindow
		case l.Algorithm == "" && p.Word("TOKENS"):
			l.Algorithm = core.TokenBucket
		case p.Option("COST"):
			cost = p.Between("COST", 1, l.Limit)
		case p.Option("WITHRETRY"):
			withRetry = true
		default:
			p.Fail(ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}

	d, err := policy.CheckKey(c.Tx, c.Args[1], l, cost)
	if err != nil {
		return err
	}
	left := d.Remaining
	if d.Outcome == core.Refused {
		left = -1
	}
	switch {
	case withRetry:
		c.Array(2)
		c.Int(left)
		c.Int(d.RetryAfter.Milliseconds())
	case left < 0:
		c.Null()
	default:
		c.Int(left)
	}
	return nil
}
