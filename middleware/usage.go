package middleware

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

const usageTimeout = 3 * time.Second

// A UsageReader is a store that can say what a subject has spent.
type UsageReader interface {
	Usage(ctx context.Context, subject core.Subject) (core.Usage, error)
}

// Usage returns a handler that shows customers their own limits in the policies,
// and what the meters have recorded this month and the last, as JSON. It takes
// the tenant and caller from [Identity], and answers 403 without a tenant.
func Usage(store UsageReader, policies ...string) http.Handler {
	mustConstruct("Usage", store, settings.CheckPolicies(policies))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		tenant, caller := Identity(r.Context())
		if tenant == "" {
			problem.New(problem.Forbidden, "The request has no tenant whose usage could be shown.").Write(w)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), usageTimeout)
		defer cancel()
		page := usagePage{Tenant: tenant, Limits: []shownLimit{}, Meters: []shownRow{}}
		for _, policy := range policies {
			usage, err := store.Usage(ctx, core.Subject{Policy: policy, Tenant: tenant, Caller: caller})
			if err != nil {
				problem.FromStore(err).Write(w)
				return
			}
			page.add(policy, caller != "", &usage)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(page) // a client that has gone needs no answer
	})
}

type usagePage struct {
	Tenant string       `json:"tenant"`
	Plan   string       `json:"plan,omitempty"`
	Limits []shownLimit `json:"limits"`
	Meters []shownRow   `json:"meters"`
}

type shownLimit struct {
	Policy    string `json:"policy"`
	Name      string `json:"name"`
	Unit      string `json:"unit"`
	Limit     *int64 `json:"limit"` // null if there is none, as is Remaining
	Used      int64  `json:"used"`
	Remaining *int64 `json:"remaining"`
	PeriodMs  int64  `json:"period_ms"`
	ResetMs   int64  `json:"reset_ms"`
}

type shownRow struct {
	Day    string `json:"day"`
	Policy string `json:"policy"`
	Unit   string `json:"unit"`
	Amount int64  `json:"amount"`
}

// add leaves out the limits that others use too, and those in a dry run.
func (p *usagePage) add(policy string, hasCaller bool, usage *core.Usage) {
	p.Plan = usage.Plan
	for _, l := range usage.Limits {
		if l.DryRun || l.Per == core.PerAll || l.Per == core.PerAddress || l.Per == core.PerCaller && !hasCaller {
			continue
		}
		shown := shownLimit{
			Policy: policy, Name: l.Name, Unit: cmp.Or(l.Unit, core.Requests), Used: l.Used,
			PeriodMs: timing.Millis(l.Period), ResetMs: timing.Millis(l.Reset),
		}
		if l.Limit != core.Unlimited && !usage.Exempt {
			shown.Limit, shown.Remaining = &l.Limit, &l.Remaining
		}
		p.Limits = append(p.Limits, shown)
	}
	for _, row := range usage.Metered {
		p.Meters = append(p.Meters, shownRow{row.Day.Format(time.DateOnly), policy, row.Unit, row.Amount})
	}
}
