package rest

import (
	"cmp"
	"context"
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/usage"
)

func (s *session) GetUsage(ctx context.Context, r oapi.GetUsageRequestObject) (oapi.GetUsageResponseObject, error) {
	subject, err := subjectOf(r.Policy, r.Params.Tenant, r.Params.Caller, r.Params.Address)
	if err != nil {
		return nil, err
	}
	shown, err := s.usage(ctx, subject)
	return oapi.GetUsage200JSONResponse(shown), err
}

func (s *session) usage(ctx context.Context, subject core.Subject) (oapi.Usage, error) {
	op, err := s.viewer().Usage(ctx, subject)
	if err != nil {
		return oapi.Usage{}, err
	}
	u := op.Usage
	return oapi.Usage{Plan: u.Plan, Blocked: u.Blocked, Exempt: u.Exempt, Limits: mapped(u.Limits, showUsage)}, nil
}

func showUsage(u core.LimitUsage) oapi.LimitUsage {
	s := showStatus(u.Status)
	return oapi.LimitUsage{
		Name: s.Name, Algorithm: s.Algorithm, Limit: s.Limit, PeriodMs: s.PeriodMs, Unit: s.Unit,
		Remaining: s.Remaining, RetryAfterMs: s.RetryAfterMs, ResetMs: s.ResetMs, Exceeded: s.Exceeded,
		Unlimited: s.Unlimited, PenaltyLeftMs: s.PenaltyLeftMs, Used: u.Used, Capacity: exact(cmp.Or(u.Burst, u.Limit)), Per: string(u.Per),
		Balance: showBalance(u),
		Closed: mapped(u.Closed, func(p core.PeriodTotal) oapi.PeriodTotal {
			return oapi.PeriodTotal{Start: p.Start.UTC(), End: p.End.UTC(), Used: p.Used}
		}),
	}
}

func (s *session) ResetUsage(ctx context.Context, r oapi.ResetUsageRequestObject) (oapi.ResetUsageResponseObject, error) {
	b := r.Body
	subject, err := subjectOf(r.Policy, b.Tenant, b.Caller, b.Address)
	if err != nil {
		return nil, err
	}
	if err = s.store.Reset(ctx, subject, b.Limits...); errors.Is(err, core.ErrUnknownPolicy) {
		err = s.resetInline(ctx, subject, b.Limits)
	}
	if err != nil {
		return nil, err
	}
	s.audit("reset usage", r.Policy,
		"namespace", s.grant.Namespace, "tenant", b.Tenant, "caller", b.Caller, "address", b.Address, "limits", b.Limits)
	return oapi.ResetUsage204Response{}, nil
}

func (s *session) GetHistory(ctx context.Context, r oapi.GetHistoryRequestObject) (oapi.GetHistoryResponseObject, error) {
	if _, err := s.Node.Catalog.Policy(r.Policy); err != nil {
		return nil, core.ErrUnknownPolicy
	}
	from, to := r.Params.From, r.Params.To
	if !to.IsZero() && from.After(to) {
		return nil, invalidField("from", "may not be later than to")
	}
	minutes, err := s.Node.Usage.History(ctx, s.grant.Namespace, r.Policy, r.Params.Tenant, from, to)
	return oapi.GetHistory200JSONResponse{Minutes: mapped(minutes, func(m usage.Minute) oapi.Minute {
		return oapi.Minute{Start: m.Start.UTC(), Allowed: m.Allowed, Refused: m.Refused, WouldRefuse: m.WouldRefuse}
	})}, err
}

func (s *session) ListRefusals(context.Context, oapi.ListRefusalsRequestObject) (oapi.ListRefusalsResponseObject, error) {
	refusals := s.Node.Usage.Refusals(s.grant.Namespace)
	return oapi.ListRefusals200JSONResponse{Refusals: mapped(refusals, func(r usage.Refusal) oapi.Refusal {
		return oapi.Refusal{
			Time: r.Time.UTC(), Policy: r.Policy, Tenant: r.Tenant, Caller: r.Caller, Address: r.Address,
			Limit: r.Limit, Outcome: oapi.Outcome(r.Outcome),
		}
	})}, nil
}
