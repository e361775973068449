package rest

import (
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

func (s *session) CheckLimit(ctx context.Context, r oapi.CheckLimitRequestObject) (oapi.CheckLimitResponseObject, error) {
	b := r.Body
	limit := core.Limit{Algorithm: core.Algorithm(b.Algorithm), Limit: b.Limit, Period: duration(b.PeriodMs)}
	d, err := s.checkFor(ctx, b.WaitMs, func(ctx context.Context) (core.Decision, error) {
		return s.store.AwaitKey(ctx, b.Key, limit, orZero(b.Cost), duration(b.WaitMs))
	}, func(ctx context.Context, d core.Decision) error {
		k := &policy.KeyWait{Key: []byte(b.Key), Limit: limit, Cost: orZero(b.Cost), Decision: d}
		return backend.Run(ctx, s.Node.Backend.Namespace(s.grant.Namespace), 0, k.Keys(), backend.OpFunc(k.TakeBack))
	})
	return oapi.CheckLimit200JSONResponse{
		Allowed: d.Allowed(), Remaining: d.Remaining, RetryAfterMs: timing.Millis(d.RetryAfter), ResetMs: timing.Millis(d.Reset),
	}, err
}

func (s *session) CheckPolicy(ctx context.Context, r oapi.CheckPolicyRequestObject) (oapi.CheckPolicyResponseObject, error) {
	b := r.Body
	subject, err := subjectOf(r.Policy, b.Tenant, b.Caller, b.Address)
	if err != nil {
		return nil, err
	}
	var request *clientRequest
	if b.Request != nil {
		if request, err = readRequest(b.Request); err != nil {
			return nil, err
		}
		if request.isPreflight(b) {
			return oapi.CheckPolicy200JSONResponse(s.answerPreflight(request, subject)), nil
		}
	}
	charge := core.Charge{Cost: orZero(b.Cost), Units: b.Units, ID: b.ChargeID, DryRun: b.DryRun, Unverified: b.Unverified}
	for _, also := range b.Also {
		charge.Also = append(charge.Also, core.Check{
			Subject: core.Subject{Policy: also.Policy},
			Charge: core.Charge{
				Cost: orZero(also.Cost), Units: also.Units, ID: b.ChargeID, DryRun: b.DryRun || also.DryRun, Unverified: b.Unverified,
			},
		})
	}
	charge.Wait = duration(b.WaitMs)
	d, err := s.checkFor(ctx, b.WaitMs,
		func(ctx context.Context) (core.Decision, error) { return s.store.Check(ctx, subject, charge) },
		func(ctx context.Context, d core.Decision) error { return s.giveBack(ctx, subject, charge, d) })
	shown := showDecision(d)
	if len(d.Parts) > 0 {
		shown.Policies = map[string]oapi.PolicyDecision{r.Policy: showDecision(d.Parts[0])}
		for i, also := range b.Also {
			shown.Policies[also.Policy] = showDecision(d.Parts[i+1])
		}
	}
	if request != nil && err == nil {
		s.answerCheck(ctx, request, subject, charge, d, &shown)
	}
	return oapi.CheckPolicy200JSONResponse(shown), err
}

func showDecision(d core.Decision) oapi.PolicyDecision {
	return oapi.PolicyDecision{
		Allowed: d.Allowed(), Outcome: oapi.Outcome(d.Outcome),
		Remaining: exact(d.Remaining), RetryAfterMs: timing.Millis(d.RetryAfter), ResetMs: timing.Millis(d.Reset),
		Limits: mapped(d.Limits, showStatus),
		At:     d.At, Permit: formatToken(d.Permit), PermitTTLMs: timing.Millis(d.PermitTTL),
	}
}

func (s *session) AdjustPolicy(ctx context.Context, r oapi.AdjustPolicyRequestObject) (oapi.AdjustPolicyResponseObject, error) {
	b := r.Body
	subject, err := subjectOf(r.Policy, b.Tenant, b.Caller, b.Address)
	if err != nil {
		return nil, err
	}
	delta := core.Charge{Cost: b.Cost, Units: b.Units, ID: b.ChargeID, Undo: orZero(b.Undo), At: orZero(b.At), MeterOnly: b.MeterOnly, Admitted: orZero(b.Admitted)}
	delta.Unverified, delta.Doubted, delta.Pause = b.Unverified, b.Doubted, duration(b.PauseMs)
	if b.CorrectionID == "" {
		return oapi.AdjustPolicy204Response{}, s.store.Adjust(ctx, subject, delta)
	}
	if b.ChargeID != "" || b.Doubted {
		return nil, invalidField("correction_id", "cannot go with charge_id or doubted")
	}
	delta.ID, delta.IDTTL = b.CorrectionID, retry.CorrectionIDLife
	op := &policy.Op{Request: policy.Request{Action: policy.Adjust, Namespace: s.grant.Namespace, Subject: subject, Charge: delta, OwnID: true}}
	if err := s.Node.Policies.Prepare(op); err != nil {
		return nil, err
	}
	return oapi.AdjustPolicy204Response{}, backend.Run(ctx, s.Node.Backend.Namespace(s.grant.Namespace), 0, op.Keys(), op)
}

func (s *session) RenewPermit(ctx context.Context, r oapi.RenewPermitRequestObject) (oapi.RenewPermitResponseObject, error) {
	return oapi.RenewPermit204Response{}, onPermit(ctx, r.Policy, r.Body, s.store.RenewPermit)
}

func (s *session) ReleasePermit(ctx context.Context, r oapi.ReleasePermitRequestObject) (oapi.ReleasePermitResponseObject, error) {
	return oapi.ReleasePermit204Response{}, onPermit(ctx, r.Policy, r.Body, s.store.ReleasePermit)
}

func onPermit(ctx context.Context, policy string, b *oapi.PermitRef, call func(context.Context, core.Subject, core.Token) error) error {
	subject, err := subjectOf(policy, b.Tenant, b.Caller, b.Address)
	if err != nil {
		return err
	}
	return withToken(b.Permit, func(permit core.Token) error { return call(ctx, subject, permit) })
}

// subjectOf insists on someone to charge. Otherwise all the requests that forgot
// their tenant would share one allowance.
func subjectOf(policy, tenant, caller, address string) (core.Subject, error) {
	if tenant == "" && address == "" {
		return core.Subject{}, invalidField("tenant", "is required unless address stands in for it")
	}
	return core.Subject{Policy: policy, Tenant: tenant, Caller: caller, Address: address}, nil
}

func showStatus(s core.Status) oapi.LimitStatus {
	return oapi.LimitStatus{
		Name: s.Name, Algorithm: oapi.Algorithm(s.Algorithm), Limit: exact(s.Limit), PeriodMs: timing.Millis(s.Period), Unit: s.Unit,
		Remaining: exact(s.Remaining), RetryAfterMs: timing.Millis(s.RetryAfter), ResetMs: timing.Millis(s.Reset), Exceeded: s.Exceeded,
		Unlimited: s.Limit == core.Unlimited, PenaltyLeftMs: timing.Millis(s.PenaltyLeft),
	}
}

// exact cuts the figure of an unlimited limit to the most that JSON numbers hold exactly.
func exact(n int64) int64 { return min(n, core.MaxCount) }
