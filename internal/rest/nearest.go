package rest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/service/usage"
)

func (s *session) ListUsage(ctx context.Context, r oapi.ListUsageRequestObject) (oapi.ListUsageResponseObject, error) {
	page, err := pageOf("", r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	view := s.Node.Catalog.View()
	if r.Params.Policy != "" && view.Policy(r.Params.Policy) == nil {
		return nil, core.ErrUnknownPolicy
	}
	top := newRanking[oapi.TenantUsage](page.Size)
	partial, err := s.Node.Usage.Active(ctx, s.grant.Namespace, time.Hour, func(pairs []usage.Pair) error {
		pairs = slices.DeleteFunc(pairs, func(p usage.Pair) bool { return r.Params.Policy != "" && p.Policy != r.Params.Policy })
		subjects := mapped(pairs, func(p usage.Pair) core.Subject { return core.Subject{Policy: p.Policy, Tenant: p.Tenant} })
		return s.Node.Policies.ReadEach(ctx, s.Node.Backend.Namespace(s.grant.Namespace), view, subjects, func(op *policy.Op) {
			if i, share := tightest(op, core.PerTenant); i >= 0 {
				top.offer(rank{share, op.Subject.Tenant, op.Subject.Policy}, func() oapi.TenantUsage {
					return oapi.TenantUsage{
						Tenant: op.Subject.Tenant, Policy: op.Subject.Policy, Plan: op.Usage.Plan, Blocked: op.Usage.Blocked, Exempt: op.Usage.Exempt,
						Share: share, Limit: showUsage(op, i),
					}
				})
			}
		})
	})
	return oapi.ListUsage200JSONResponse{Tenants: top.rows, Total: top.offered, Partial: partial}, err
}

func (s *session) ListCallers(ctx context.Context, r oapi.ListCallersRequestObject) (oapi.ListCallersResponseObject, error) {
	page, err := pageOf("", r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	view, space := s.Node.Catalog.View(), s.Node.Backend.Namespace(s.grant.Namespace)
	if view.Policy(r.Policy) == nil {
		return nil, core.ErrUnknownPolicy
	}
	if r.Params.Tenant == "" {
		return nil, invalidField("tenant", "is required")
	}
	callers := map[[2]string]core.Subject{}
	err = policy.EachOwner(ctx, space, r.Params.Tenant, func(owner core.Subject) {
		if owner.Policy == r.Policy && owner.Caller+owner.Address != "" {
			callers[[2]string{owner.Caller, owner.Address}] = owner
		}
	})
	if err != nil {
		return nil, err
	}
	top := newRanking[oapi.CallerUsage](page.Size)
	err = s.Node.Policies.ReadEach(ctx, space, view, slices.Collect(maps.Values(callers)), func(op *policy.Op) {
		if i, share := tightest(op, core.PerCaller); i >= 0 && (share > 0 || op.Usage.Limits[i].Used > 0) {
			top.offer(rank{share, op.Subject.Caller, op.Subject.Address}, func() oapi.CallerUsage {
				return oapi.CallerUsage{Caller: op.Subject.Caller, Address: op.Subject.Address, Share: share, Limit: showUsage(op, i)}
			})
		}
	})
	return oapi.ListCallers200JSONResponse{Callers: top.rows, Total: top.offered}, err
}

// tightest returns the index of the limit of that scope which is most used, or -1.
func tightest(op *policy.Op, per core.Per) (index int, most float64) {
	index = -1
	for i, l := range op.Usage.Limits {
		if l.Per == per && (l.Limit != 0 || l.Algorithm == core.Balance) && (index < 0 || share(l) > most) {
			index, most = i, share(l)
		}
	}
	return index, most
}

// share is at least 1 for a limit that has no room, as under a penalty. It is all or
// nothing for a balance, whose capacity grows with every credit it ever got.
func share(l core.LimitUsage) (part float64) {
	if l.Algorithm != core.Balance {
		part = float64(l.Used) / float64(cmp.Or(l.Burst, l.Limit))
	}
	if l.Exceeded {
		return max(part, 1)
	}
	return part
}

// A ranking keeps the rows with the greatest shares, in order.
type ranking[Row any] struct {
	most    int
	offered int64
	ranks   []rank
	rows    []Row
}

type rank struct {
	share        float64
	name, second string // these break a tie
}

func newRanking[Row any](size int) *ranking[Row] {
	return &ranking[Row]{most: cmp.Or(size, defaultPageSize), rows: []Row{}}
}

// offer calls row only if it is among the best so far.
func (r *ranking[Row]) offer(of rank, row func() Row) {
	r.offered++
	at, _ := slices.BinarySearchFunc(r.ranks, of, func(a, b rank) int {
		return cmp.Or(cmp.Compare(b.share, a.share), cmp.Compare(a.name, b.name), cmp.Compare(a.second, b.second))
	})
	if kept := min(len(r.rows), r.most-1); at < r.most {
		r.ranks, r.rows = slices.Insert(r.ranks[:kept], at, of), slices.Insert(r.rows[:kept], at, row())
	}
}
