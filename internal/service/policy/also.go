package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
)

// This file gives each policy of [core.Charge.Also] an op of its own, which the
// op of the first policy runs.

// policies returns how many policies the op is for.
func (op *Op) policies() int { return 1 + len(op.also) }

// part returns the op of policy i.
func (op *Op) part(i int) *Op {
	if i == 0 {
		return op
	}
	return &op.also[i-1]
}

// decisionOf returns where the decision of policy i goes.
func (op *Op) decisionOf(i int) *core.Decision {
	if len(op.also) == 0 {
		return &op.Decision
	}
	return &op.parts[i]
}

func (op *Op) prepareAlso() error {
	checks := op.Charge.Also
	switch op.also = op.also[:0]; {
	case len(checks) == 0:
		return nil
	case op.Action != Check:
		return invalid("also", "applies only to a check")
	case len(checks) >= core.MaxPolicies:
		return invalid("also", fmt.Sprintf("may hold at most %d policies", core.MaxPolicies-1))
	}
	op.also = slices.Grow(op.also, len(checks))[:len(checks)]
	op.parts = slices.Grow(op.parts[:0], op.policies())[:op.policies()]
	for i := range checks {
		if err := op.preparePart(i+1, &checks[i]); err != nil {
			if fault, ok := errors.AsType[*core.InvalidError](err); ok {
				return invalid(fmt.Sprintf("also[%d].%s", i, fault.Field), fault.Reason)
			}
			return err
		}
	}
	return nil
}

func (op *Op) preparePart(i int, check *core.Check) error {
	if len(check.Charge.Also) > 0 {
		return invalid("also", "may be given only for the first policy")
	}
	if check.Charge.Wait != 0 {
		return invalid("wait", "may be given only for the first policy")
	}
	for earlier := range i {
		if op.part(earlier).Subject.Policy == check.Subject.Policy {
			return invalid("policy", "is already part of this check")
		}
	}
	p := op.part(i)
	p.Request = Request{Namespace: op.Namespace, Subject: check.Subject, Charge: check.Charge}
	if s, first := &p.Subject, &op.Subject; isNobody(s) {
		s.Tenant, s.Caller, s.Address = first.Tenant, first.Caller, first.Address
	}
	if err := p.prepare(op.service, op.view); err != nil {
		return err
	}
	op.keys = append(op.keys, p.keys...)
	return nil
}

func isNobody(s *core.Subject) bool { return s.Tenant == "" && s.Caller == "" && s.Address == "" }
