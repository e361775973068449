package envoy

import (
	"context"
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config/domains"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A kind is what a descriptor asks for.
type kind uint8

const (
	unmatched  kind = iota // no limit applies
	unlimited              // a rule says that none does
	closed                 // a limit of zero
	adjust                 // charge or refund, and never refuse
	probe                  // refuse if nothing is left, and charge nothing
	check                  // charge if the request is allowed
	checkSpent             // refuse like check, but charge in any case
)

// A step is one descriptor on its way through the store.
type step struct {
	kind   kind
	limit  *domains.Limit // nil for a policy
	charge core.Charge
	op     policy.Op
	plain  plainNames

	decision core.Decision
	checked  bool // op holds the decision of a check
	charged  bool // and the draft holds its charge
}

func (s *step) counts() bool { return s.kind >= adjust }
func (s *step) pooled() bool { return s.limit != nil && s.limit.Pooled && s.kind != unlimited }

// A batch is the steps of one request. They run in one transaction, so that a
// request which one descriptor refuses costs the others nothing.
type batch struct {
	steps   []step
	catalog *catalog.View
	refused bool
	local   bool // it was decided without the store
}

func (b *batch) run(ctx context.Context, n *node.Node, namespace string) error {
	var keys [][]byte
	for i := range b.steps {
		s := &b.steps[i]
		if !s.counts() {
			continue
		}
		s.op.Namespace = namespace
		if err := n.Policies.Prepare(&s.op); err != nil {
			return err
		}
		keys = append(keys, s.op.Keys()...)
	}
	b.catalog = n.Catalog.View()
	ns := n.Backend.Namespace(namespace)
	err := backend.Run(ctx, ns, 0, keys, b)
	if errors.Is(err, errUncounted) {
		for i := range b.steps {
			if s := &b.steps[i]; s.counts() && s.plain != (plainNames{}) {
				if err := s.adoptPlain(ctx, n.Policies, ns); err != nil {
					return err
				}
			}
		}
		err = backend.Run(ctx, ns, 0, keys, b)
	}
	if err != nil {
		return err
	}
	for i := range b.steps {
		// A limit that had room for a refused request has allowed nothing.
		if s := &b.steps[i]; s.checked && (!b.refused || !s.decision.Allowed()) {
			s.op.Action = policy.Check
			s.op.Record()
		}
	}
	return nil
}

// Run implements [backend.Op].
func (b *batch) Run(tx backend.Tx) error {
	d := &draft{Tx: tx}
	defer d.discard(0) // what is left uncommitted
	for i := range b.steps {
		if b.steps[i].mayBeStoredPlain(tx) {
			return errUncounted
		}
		if err := b.steps[i].ask(d, b.catalog); err != nil {
			return err
		}
	}
	if b.refused = b.refuses(); b.refused {
		d.discard(0)
	}
	for i := range b.steps {
		s := &b.steps[i]
		s.charged = s.charged && !b.refused
		if err := s.settle(d); err != nil {
			return err
		}
	}
	d.commit()
	return nil
}

func (b *batch) refuses() bool {
	poolFull, poolHasRoom := false, false
	for i := range b.steps {
		switch s := &b.steps[i]; {
		case s.pooled() && s.decision.Allowed():
			poolHasRoom = true
		case s.pooled():
			poolFull = true
		case !s.decision.Allowed():
			return true
		}
	}
	return poolFull && !poolHasRoom
}

// begin resets the step, and reports whether its decision depends on a counter.
func (s *step) begin(dryRun bool) (undecided bool) {
	s.decision, s.checked, s.charged = core.Decision{Outcome: core.Allowed}, false, false
	if s.kind == closed {
		s.decision = closedDecision(s.op.Subject.Limits[0], dryRun)
	}
	return s.kind >= probe
}

// ask decides the step, as if the steps before it had been charged.
func (s *step) ask(d *draft, view *catalog.View) error {
	if !s.begin(view.DryRun(d.Wall())) {
		return nil
	}
	mark := d.mark()
	err := s.do(d, policy.Check)
	if errors.As(err, new(*core.InvalidError)) {
		// The cost could never fit. As an error, that would pass an Envoy that fails open.
		s.decision.Outcome = core.Refused
		return nil
	} else if err != nil {
		return err
	}
	s.decision, s.checked = s.op.Decision, true
	switch {
	case !s.decision.Allowed():
		d.keep(mark) // no charge, but counters that a changed rule has recast
	case s.kind == probe:
		d.discard(mark)
	default:
		s.charged = true
		return s.release(d)
	}
	return nil
}

func closedDecision(l core.Limit, dryRun bool) core.Decision {
	status := core.Status{Name: l.Name, Period: l.Period, Exceeded: true}
	if l.Calendar != "" {
		status.Period = domains.Length(string(l.Calendar))
	}
	if l.DryRun || dryRun {
		return core.Decision{Outcome: core.WouldRefuse, Limits: []core.Status{status}}
	}
	return core.Decision{Outcome: core.Refused, Limits: []core.Status{status}}
}

// release frees a permit at once, as Envoy does not say when its request has ended.
func (s *step) release(d *draft) error {
	if s.op.Permit = s.decision.Permit; s.op.Permit == 0 {
		return nil
	}
	return s.do(d, policy.Release)
}

// settle makes the charges that do not depend on the verdict, and corrects the
// figures of a step whose charge was not the one that its check assumed.
func (s *step) settle(d *draft) error {
	switch {
	case !s.counts(), s.charged:
		return nil
	case s.kind == adjust, s.kind == checkSpent:
		if err := s.do(d, policy.Adjust); err != nil {
			return err
		}
	}
	if s.checked && len(s.decision.Limits) == 0 {
		return nil // the tenant is blocked or exempt
	}
	if err := s.do(d, policy.Read); err != nil {
		return err
	}
	figures := make([]core.Status, len(s.op.Usage.Limits))
	for i, usage := range s.op.Usage.Limits {
		figures[i] = usage.Status
		figures[i].Exceeded, figures[i].RetryAfter = false, 0
		if s.checked {
			figures[i].Exceeded, figures[i].RetryAfter = s.decision.Limits[i].Exceeded, s.decision.Limits[i].RetryAfter
		}
	}
	s.decision.Limits = figures
	return nil
}

func (s *step) do(d *draft, action policy.Action) error {
	s.op.Action, s.op.Charge = action, s.charge
	s.op.Charge.Unverified = action == policy.Check // Envoy does not say what became of the request
	return s.op.Run(d)
}
