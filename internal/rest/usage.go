package rest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/service/usage"
)

func (s *session) GetUsage(ctx context.Context, r oapi.GetUsageRequestObject) (oapi.GetUsageResponseObject, error) {
	subject, err := subjectOf(r.Policy, r.Params.Tenant, r.Params.Caller, r.Params.Address)
	if err != nil {
		return nil, err
	}
	op, err := s.viewer().Usage(ctx, subject)
	if err != nil {
		return nil, err
	}
	u := op.Usage
	shown := oapi.GetUsage200JSONResponse{Plan: u.Plan, Blocked: u.Blocked, Exempt: u.Exempt, Limits: make([]oapi.LimitUsage, len(u.Limits))}
	for i := range u.Limits {
		shown.Limits[i] = showUsage(op, i)
	}
	return shown, nil
}

// showUsage shows limit i of an op that has read its usage.
func showUsage(op *policy.Op, i int) oapi.LimitUsage {
	u := op.Usage.Limits[i]
	s := showStatus(u.Status)
	return oapi.LimitUsage{
		Name: s.Name, Algorithm: s.Algorithm, Limit: s.Limit, PeriodMs: s.PeriodMs, Unit: s.Unit,
		Remaining: s.Remaining, RetryAfterMs: s.RetryAfterMs, ResetMs: s.ResetMs, Exceeded: s.Exceeded,
		Unlimited: s.Unlimited, PenaltyLeftMs: s.PenaltyLeftMs, Used: u.Used, Capacity: exact(cmp.Or(u.Burst, u.Limit)), Per: string(u.Per),
		Balance: showBalance(u), SetBy: op.SetBy(i),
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
	history, err := s.Node.Usage.History(ctx, s.grant.Namespace, r.Policy, r.Params.Tenant, from, to)
	return oapi.GetHistory200JSONResponse{Partial: history.Partial, Minutes: mapped(history.Minutes, func(m usage.Minute) oapi.Minute {
		return oapi.Minute{Start: m.Start.UTC(), Allowed: m.Allowed, Refused: m.Refused, WouldRefuse: m.WouldRefuse}
	})}, err
}

func (s *session) ListRefusals(_ context.Context, r oapi.ListRefusalsRequestObject) (oapi.ListRefusalsResponseObject, error) {
	p := r.Params
	page, err := pageOf("", p.PageSize)
	if err != nil {
		return nil, err
	}
	address := clientaddr.Of(p.Address)
	differs := func(wanted, value string) bool { return wanted != "" && value != wanted }
	refusals := slices.DeleteFunc(s.Node.Usage.Refusals(s.grant.Namespace), func(r usage.Refusal) bool {
		return differs(p.Policy, r.Policy) || differs(p.Tenant, r.Tenant) || differs(p.Caller, r.Caller) || differs(address, r.Address)
	})
	latest := refusals[:min(len(refusals), cmp.Or(page.Size, catalog.MaxPageSize))]
	return oapi.ListRefusals200JSONResponse{Total: int64(len(refusals)), Refusals: mapped(latest, func(r usage.Refusal) oapi.Refusal {
		return oapi.Refusal{
			Time: r.Time, Since: r.Since, Times: r.Times, Cost: r.Cost, Policy: r.Policy, Tenant: r.Tenant, Caller: r.Caller, Address: r.Address,
			Limit: r.Limit, Outcome: oapi.Outcome(r.Outcome),
		}
	})}, nil
}
