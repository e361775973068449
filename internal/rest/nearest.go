package rest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/usage"
)

func (s *session) ListUsage(ctx context.Context, r oapi.ListUsageRequestObject) (oapi.ListUsageResponseObject, error) {
	page, err := pageOf("", r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	if r.Params.Policy != "" && s.Node.Catalog.View().Policy(r.Params.Policy) == nil {
		return nil, core.ErrUnknownPolicy
	}
	pairs, err := s.Node.Usage.Active(ctx, s.grant.Namespace, time.Hour)
	if err != nil {
		return nil, err
	}
	rows := []oapi.TenantUsage{}
	for _, pair := range pairs {
		if r.Params.Policy != "" && pair.Policy != r.Params.Policy {
			continue
		}
		if rows, err = s.appendTightest(ctx, rows, pair); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(rows, func(a, b oapi.TenantUsage) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Policy, b.Policy))
	})
	return oapi.ListUsage200JSONResponse{Tenants: rows[:min(len(rows), cmp.Or(page.Size, defaultPageSize))]}, nil
}

// appendTightest adds the row of a pair, unless its policy is inline or has no
// limit that is the tenant's own.
func (s *session) appendTightest(ctx context.Context, rows []oapi.TenantUsage, pair usage.Pair) ([]oapi.TenantUsage, error) {
	u, err := s.usage(ctx, core.Subject{Policy: pair.Policy, Tenant: pair.Tenant})
	if errors.Is(err, core.ErrUnknownPolicy) {
		return rows, nil
	}
	own := slices.DeleteFunc(u.Limits, func(l oapi.LimitUsage) bool {
		return core.Per(l.Per) != core.PerTenant || l.Capacity == 0 && l.Balance == nil
	})
	if err != nil || len(own) == 0 {
		return rows, err
	}
	tightest := slices.MaxFunc(own, func(a, b oapi.LimitUsage) int { return cmp.Compare(share(a), share(b)) })
	return append(rows, oapi.TenantUsage{
		Tenant: pair.Tenant, Policy: pair.Policy, Plan: u.Plan, Blocked: u.Blocked, Exempt: u.Exempt,
		Share: share(tightest), Limit: tightest,
	}), nil
}

// share is all or nothing for a balance, whose capacity grows with every credit it ever got.
func share(u oapi.LimitUsage) float64 {
	switch {
	case u.Balance == nil:
		return float64(u.Used) / float64(u.Capacity)
	case u.Exceeded:
		return 1
	}
	return 0
}
