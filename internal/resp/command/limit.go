package command

import (
	"slices"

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
			Name: "LIMIT", Arity: -4, Flags: Write | Blocking | Overlaps, Keys: OneKey, Prepare: prepareLimit, Run: limitCmd,
			Syntax:  "key max window_ms [SLIDING|TOKENS] [COST n] [WITHRETRY] [WAIT ms]",
			Summary: "Charges a rate limit and answers what is left, or nil if it refuses.",
		},
		{
			Name: "POLICY.CHECK", Arity: -2, Flags: Write | Blocking | Overlaps, Prepare: preparePolicy(policy.Check), Run: policyCheck,
			Syntax:  subject + charge + " [DRYRUN] [AND policy ...]... [BRIEF] [WITHTERMS [WITHMETER]] [DEADLINE ms] [WAIT ms]",
			Summary: "Charges every limit of a policy, or none if one refuses. Each `AND` adds a policy, with its own options, to the same step. `BRIEF` leaves out the status of each limit. `WAIT` waits in line for room.",
		},
		{
			Name: "POLICY.ADJUST", Arity: -2, Flags: Write | Overlaps, Prepare: preparePolicy(policy.Adjust), Run: policyOK,
			Syntax:  subject + charge + " [UNDO now_ms] [AT now_ms] [METERONLY] [DOUBTED] [ADMITTED unix_ms] [PAUSE ms]",
			Summary: "Corrects an earlier charge by signed amounts, into debt if need be. `UNDO` takes back the charge of the check that answered `now_ms`, only where it still counts. `PAUSE` closes the limits for that long.",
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

// parseLimit fills k from the arguments of LIMIT.
func parseLimit(c *Call, k *policy.KeyWait) (withRetry bool, err error) {
	p, l := c.Parse(2), &k.Limit
	l.Limit, l.Period = p.Between("max", 1, core.MaxCount), p.Millis("window_ms")
	for p.More() {
		switch {
		case l.Algorithm == "" && p.Word("SLIDING"):
			l.Algorithm = core.SlidingWindow
		case l.Algorithm == "" && p.Word("TOKENS"):
			l.Algorithm = core.TokenBucket
		case p.Option("COST"):
			k.Cost = p.Between("COST", 1, l.Limit)
		case p.Option("WITHRETRY"):
			withRetry = true
		case p.Option("WAIT"):
			k.Wait = p.Wait()
		default:
			p.Fail(ErrSyntax)
		}
	}
	return withRetry, p.End()
}

// prepareLimit gives a call that may wait its turn.
func prepareLimit(c *Call) (err error) {
	if !slices.ContainsFunc(c.Args[4:], isWait) {
		return nil
	}
	k := &policy.KeyWait{Namespace: c.Namespace, Key: c.Args[1]}
	if _, err = parseLimit(c, k); err == nil {
		c.State = k
		c.turn, err = c.Node.Policies.KeyTurn(k, c.Space(), c.DB)
	}
	return err
}

func limitCmd(c *Call) error {
	var k policy.KeyWait
	withRetry, err := parseLimit(c, &k)
	if err != nil {
		return err
	}
	var d core.Decision
	if c.turn == nil {
		d, err = policy.CheckKey(c.Tx, c.Args[1], k.Limit, k.Cost)
	} else {
		err = c.turn.Run(c.Tx)
		d = c.State.(*policy.KeyWait).Decision
	}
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
