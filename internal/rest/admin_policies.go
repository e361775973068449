package rest

import (
	"cmp"
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

func (s *session) ListPolicies(_ context.Context, r oapi.ListPoliciesRequestObject) (oapi.ListPoliciesResponseObject, error) {
	page, err := pageOf(r.Params.After, r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	entries, next, err := s.Node.Catalog.Policies(page)
	return oapi.ListPolicies200JSONResponse{Policies: mapped(entries, showPolicy), Next: next}, err
}

func (s *session) GetPolicy(_ context.Context, r oapi.GetPolicyRequestObject) (oapi.GetPolicyResponseObject, error) {
	entry, err := s.Node.Catalog.Policy(r.Policy)
	shown := showPolicy(entry)
	return oapi.GetPolicy200JSONResponse{Body: shown, Headers: oapi.GetPolicy200ResponseHeaders{ETag: shown.Etag}}, err
}

func (s *session) PutPolicy(ctx context.Context, r oapi.PutPolicyRequestObject) (oapi.PutPolicyResponseObject, error) {
	condition, err := checkPut(r.Policy, r.Body.Name, r.Params.IfMatch, r.Params.IfNoneMatch)
	if err != nil {
		return nil, err
	}
	entry, created, err := s.Node.Catalog.PutPolicy(ctx, readPolicy(r.Policy, r.Body), condition)
	if err != nil {
		return nil, err
	}
	shown := showPolicy(entry)
	s.audit("put policy", r.Policy, "value", asJSON(shown))
	if created {
		return oapi.PutPolicy201JSONResponse{Body: shown, Headers: oapi.PutPolicy201ResponseHeaders{ETag: shown.Etag}}, nil
	}
	return oapi.PutPolicy200JSONResponse{Body: shown, Headers: oapi.PutPolicy200ResponseHeaders{ETag: shown.Etag}}, nil
}

func (s *session) PreviewPolicy(ctx context.Context, r oapi.PreviewPolicyRequestObject) (oapi.PreviewPolicyResponseObject, error) {
	if _, err := checkPut(r.Policy, r.Body.Name, nil, nil); err != nil {
		return nil, err
	}
	impact, err := s.Node.Preview(ctx, readPolicy(r.Policy, r.Body))
	const examples = 10
	newly, first := int64(0), backend.FirstKeys{Most: examples, Keys: []string{}}
	for tenant := range impact.After {
		if !impact.Before[tenant] {
			newly++
			first.Add(tenant)
		}
	}
	return oapi.PreviewPolicy200JSONResponse{
		Tenants: int64(impact.Tenants), RefusedBefore: int64(len(impact.Before)), RefusedAfter: int64(len(impact.After)),
		NewlyRefused: newly, Names: first.Keys, Partial: impact.Partial,
	}, err
}

func (s *session) DeletePolicy(ctx context.Context, r oapi.DeletePolicyRequestObject) (oapi.DeletePolicyResponseObject, error) {
	return oapi.DeletePolicy204Response{}, s.remove(ctx, "delete policy", r.Policy, r.Params.IfMatch, s.Node.Catalog.DeletePolicy)
}

func readPolicy(name string, p *oapi.Policy) core.Policy {
	return core.Policy{
		Name: name, Limits: mapped(p.Limits, readLimit), DryRun: p.DryRun, Meter: p.Meter,
		Plans: mappedValues(p.Plans, func(plan map[string]oapi.Patch) core.Plan { return mappedValues(plan, readPatch) }),
	}
}

func showPolicy(e catalog.Entry[core.Policy]) oapi.Policy {
	p := e.Value
	return oapi.Policy{
		Name: p.Name, Limits: mapped(p.Limits, showLimit), DryRun: p.DryRun, Meter: p.Meter,
		Plans:  mappedValues(p.Plans, func(plan core.Plan) map[string]oapi.Patch { return mappedValues(plan, showPatch) }),
		Source: oapi.Source(e.Source), Etag: etag(e.Version),
	}
}

func readLimit(l oapi.Limit) core.Limit {
	return core.Limit{
		Name: l.Name, Algorithm: core.Algorithm(l.Algorithm), Limit: orZero(l.Limit), NotifyAt: readThresholds(l.NotifyAt), Burst: orZero(l.Burst),
		Period: duration(orZero(l.PeriodMs)), Calendar: core.Calendar(l.Calendar), TimeZone: l.TimeZone,
		Per: core.Per(l.Per), Unit: l.Unit, Penalty: duration(orZero(l.PenaltyMs)), Durable: l.Durable, DryRun: l.DryRun,
	}
}

func showLimit(l core.Limit) oapi.Limit {
	return oapi.Limit{
		Name: l.Name, Algorithm: oapi.Algorithm(l.Algorithm), Limit: unlessZero(l.Limit), NotifyAt: showThresholds(l), Burst: unlessZero(l.Burst),
		PeriodMs: unlessZero(timing.Millis(l.Period)), Calendar: oapi.LimitCalendar(l.Calendar), TimeZone: l.TimeZone,
		Per: oapi.LimitPer(l.Per), Unit: l.Unit, PenaltyMs: unlessZero(timing.Millis(l.Penalty)), Durable: l.Durable, DryRun: l.DryRun,
	}
}

func readPatch(p oapi.Patch) core.Patch {
	patch := core.Patch{Burst: orZero(p.Burst), Period: duration(orZero(p.PeriodMs))}
	if p.Unlimited {
		patch.Limit = core.Unlimited
	} else if p.Limit != nil {
		patch.Limit = cmp.Or(*p.Limit, core.NoAllowance)
	}
	return patch
}

func showPatch(p core.Patch) oapi.Patch {
	shown := oapi.Patch{Burst: unlessZero(p.Burst), PeriodMs: unlessZero(timing.Millis(p.Period)), Unlimited: p.Limit == core.Unlimited}
	if p.Limit != 0 && !shown.Unlimited {
		shown.Limit = new(max(p.Limit, 0))
	}
	return shown
}
