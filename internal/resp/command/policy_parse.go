package command

import (
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/policy"
)

// parsePolicy fills r from the arguments of a POLICY command. R holds the
// connection's last request, whose buffers and strings it uses again.
func parsePolicy(c *Call, action policy.Action, r *policy.Request) error {
	if action == policy.Credit {
		return parseCredit(c, r)
	}
	p := c.Parse(1)
	*r = policy.Request{Action: action, Namespace: c.Namespace, Subject: r.Subject, Charge: r.Charge}
	s, charge := &r.Subject, &r.Charge
	last := beginPolicy(&p, s, charge)

	charges := action == policy.Check || action == policy.Adjust
	needsPermit := action == policy.Renew || action == policy.Release
	for p.More() {
		switch {
		case p.Option("TENANT"):
			s.Tenant = policyText(&p, last.Tenant)
		case p.Option("CALLER"):
			s.Caller = policyText(&p, last.Caller)
		case p.Option("ADDRESS"):
			s.Address = policyText(&p, last.Address)
		case p.Word("LIMIT"):
			s.Limits = appendInlineLimit(&p, s.Limits)
		case len(s.Limits) > 0 && parseLimitOption(&p, &s.Limits[len(s.Limits)-1]):
		case charges && parseChargeOption(&p, action, charge):
		case action == policy.Check && p.Word("AND"):
			s, charge = appendCheck(&p, &r.Charge.Also)
			last = beginPolicy(&p, s, charge)
		case action == policy.Check && p.Option("BRIEF"):
		case (action == policy.Check || action == policy.Read) && (p.Option("WITHTERMS") || p.Option("WITHMETER")):
		case action == policy.Check && p.Option("DEADLINE"):
			r.Deadline = p.Between("DEADLINE", 1, core.MaxCount)
		case action == policy.Check && p.Option("WAIT"):
			r.Charge.Wait = p.Wait()
		case needsPermit && p.Option("PERMIT"):
			r.Permit = p.Token()
		case action == policy.Reset && len(r.Only) < core.MaxLimits && p.Word("ONLY"):
			r.Only = append(r.Only, policyText(&p, ""))
		default:
			p.Fail(ErrSyntax)
		}
	}
	if needsPermit && r.Permit == 0 {
		p.Fail(Error("ERR syntax error, PERMIT is missing"))
	}
	return p.End()
}

// beginPolicy takes the name of a policy, empties the rest and returns what the subject was.
func beginPolicy(p *Parser, s *core.Subject, charge *core.Charge) (last core.Subject) {
	last = *s
	clear(charge.Units)
	*s = core.Subject{Policy: policyText(p, last.Policy), Limits: last.Limits[:0]}
	*charge = core.Charge{Units: charge.Units, Also: charge.Also[:0]}
	return last
}

// appendCheck makes room for the policy after an AND, which may repeat the options of those before it.
func appendCheck(p *Parser, also *[]core.Check) (*core.Subject, *core.Charge) {
	if n := len(*also); n+1 == core.MaxPolicies {
		p.Fail(Errorf("ERR a check may name at most %d policies", core.MaxPolicies))
	} else {
		*also = slices.Grow(*also, 1)[:n+1]
	}
	p.Call.options = slices.DeleteFunc(p.Call.options, func(word string) bool {
		return word != "BRIEF" && word != "WITHTERMS" && word != "WITHMETER" && word != "DEADLINE" && word != "WAIT"
	})
	check := &(*also)[len(*also)-1]
	return &check.Subject, &check.Charge
}

// policyText takes an argument as a string, without allocating if it is last
// again. One that is too long is cut where validation still refuses it, so that
// a connection holds on to little.
func policyText[T ~string](p *Parser, last T) T {
	arg := p.Bytes()
	if string(arg) == string(last) {
		return last
	}
	return T(arg[:min(len(arg), core.MaxIdentitySize+1)])
}

// appendInlineLimit takes "name algorithm limit period".
func appendInlineLimit(p *Parser, limits []core.Limit) []core.Limit {
	if len(limits) == core.MaxLimits {
		p.Fail(Errorf("ERR limits must hold 1 to %d limits", core.MaxLimits))
		return limits
	}
	limits = slices.Grow(limits, 1)[:len(limits)+1]
	l := &limits[len(limits)-1]
	*l = core.Limit{
		Name:      policyText(p, l.Name),
		Algorithm: oneOfWords(p, "algorithm", core.TokenBucket, core.FixedWindow, core.SlidingWindow, core.Concurrency),
		Limit:     p.Between("limit", 1, core.MaxCount),
	}
	switch {
	case p.Word("DAY"):
		l.Calendar = core.Day
	case p.Word("WEEK"):
		l.Calendar = core.Week
	case p.Word("MONTH"):
		l.Calendar = core.Month
	case l.Algorithm == core.Concurrency && p.Word("0"): // the default life of a permit
	default:
		l.Period = p.Millis("period")
	}
	return limits
}

// parseLimitOption takes an option that l does not have yet, and reports whether there was one.
func parseLimitOption(p *Parser, l *core.Limit) bool {
	switch {
	case l.Burst == 0 && p.Word("BURST"):
		l.Burst = p.Between("BURST", 1, core.MaxCount)
	case l.Per == "" && p.Word("PER"):
		l.Per = oneOfWords(p, "PER", core.PerTenant, core.PerCaller, core.PerAddress, core.PerAll)
	case l.Unit == "" && p.Word("COUNTS"):
		l.Unit = policyText(p, "")
	case l.TimeZone == "" && p.Word("ZONE"):
		l.TimeZone = policyText(p, "")
	case l.Penalty == 0 && p.Word("PENALTY"):
		l.Penalty = p.Millis("PENALTY")
	case !l.Durable && p.Word("DURABLE"):
		l.Durable = true
	case !l.DryRun && p.Word("SHADOW"):
		l.DryRun = true
	default:
		return false
	}
	return true
}

// maxUnits bounds the units of one charge. Those that no limit counts are
// ignored, so there may be more of them than limits.
const maxUnits = 256

func parseChargeOption(p *Parser, action policy.Action, charge *core.Charge) bool {
	leastCost, leastUnits := int64(1), int64(0) // COST 0 would look free, and charge the default of 1
	if action == policy.Adjust {
		leastCost, leastUnits = -core.MaxCount, -core.MaxCount
	}
	switch {
	case p.Option("COST"):
		charge.Cost = p.Between("COST", leastCost, core.MaxCount)
	case p.Word("UNIT"):
		name := policyText(p, "")
		if _, repeated := charge.Units[name]; repeated {
			p.Fail(Errorf("ERR syntax error, UNIT %.64s is given twice", name))
		} else if len(charge.Units) == maxUnits {
			p.Fail(Errorf("ERR units may hold at most %d entries", maxUnits))
		}
		if charge.Units == nil {
			charge.Units = map[string]int64{}
		}
		charge.Units[name] = p.Between("UNIT", leastUnits, core.MaxCount)
	case p.Option("ID"):
		charge.ID = policyText(p, "")
	case p.Option("IDTTL"):
		charge.IDTTL = p.Millis("IDTTL")
	case action == policy.Check && p.Option("DRYRUN"):
		charge.DryRun = true
	case p.Option("PAUSE"):
		charge.Pause = p.Millis("PAUSE")
	case p.Option("VERIFIED"):
		charge.Verified = true
	case p.Option("UNVERIFIED"):
		charge.Unverified = true
	case action == policy.Adjust && p.Option("DOUBTED"):
		charge.Doubted = true
	case action == policy.Adjust && p.Option("AT"):
		charge.At = p.Between("AT", 1, core.MaxCount)
	case action == policy.Adjust && p.Option("METERONLY"):
		charge.MeterOnly = true
	case action == policy.Adjust && p.Option("ADMITTED"):
		charge.Admitted = p.Between("ADMITTED", 1, core.MaxCount)
	case action == policy.Adjust && p.Option("UNDO"):
		charge.Undo = p.Between("UNDO", 1, core.MaxCount)
	default:
		return false
	}
	return true
}

// oneOfWords takes one of the words, in any case.
func oneOfWords[T ~string](p *Parser, name string, words ...T) T {
	arg := p.Bytes()
	for _, word := range words {
		if len(arg) == len(word) && strings.EqualFold(string(arg), string(word)) {
			return word
		}
	}
	p.Fail(Errorf("ERR %s must be one of %v", name, slices.Clone(words)))
	return ""
}
