package middleware

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/gate"
)

// ReportUsage gives the actual amount of a unit, or of the cost for unit "",
// that the request has used. When the handler returns, the difference from the
// first charge is given back or charged, into debt if need be. The last report
// for a unit counts.
//
// It acts on each enclosing [Limit] that has a limit with a unit or any of the
// options Cost, Units and UsageHeaders, and does nothing where there is none.
// An amount below 0 or above 2^53 counts as that bound.
func ReportUsage(ctx context.Context, unit string, amount int64) {
	for m, _ := ctx.Value(meterKey{}).(*meter); m != nil; m = m.outer {
		m.mu.Lock()
		m.actual[unit] = min(max(amount, 0), core.MaxCount)
		m.mu.Unlock()
	}
}

type meterKey struct{}

// A meter collects what one request turns out to have used.
type meter struct {
	outer    *meter // of a Limit further out
	estimate core.Charge

	mu     sync.Mutex // guards the fields below
	actual map[string]int64
	unused bool // see markUnused
}

// markUnused tells each enclosing [Limit] that the answer is not the work of a
// handler run for this request. The request still counts, but its estimate of
// units goes back, and a usage header in the answer is that of an earlier run.
func markUnused(ctx context.Context) {
	for m, _ := ctx.Value(meterKey{}).(*meter); m != nil; m = m.outer {
		m.mu.Lock()
		m.unused = true
		m.mu.Unlock()
	}
}

// withoutMeter is for work that goes on after its request has been charged.
func withoutMeter(ctx context.Context) context.Context {
	return context.WithValue(ctx, meterKey{}, nil)
}

func newMeter(ctx context.Context, estimate core.Charge) *meter {
	outer, _ := ctx.Value(meterKey{}).(*meter)
	return &meter{outer: outer, estimate: estimate, actual: make(map[string]int64)}
}

// meters reports whether a charge can be corrected. A plain count of requests
// cannot, which spares it a copy of the request.
func (m *limiter) meters(limits []core.Status) bool {
	return m.Cost != nil || m.Units != nil || len(m.UsageHeaders) > 0 ||
		slices.ContainsFunc(limits, func(s core.Status) bool { return s.Unit != "" })
}

// correct settles the difference between the estimate and the actual usage.
func (m *limiter) correct(ctx context.Context, v *gate.Verdict, usage *meter, h http.Header) {
	if v.Limiter == nil || v.Outcome != core.Allowed && !m.chargedAnyway(v) {
		return
	}
	for unit, name := range m.UsageHeaders {
		if err := usage.read(unit, h, name); err != nil {
			m.report(ctx, &v.Subject, "correction_failed", "", err)
		}
	}
	delta := usage.delta()
	if delta.Cost == 0 && len(delta.Units) == 0 {
		return
	}
	if err := m.gate.Call(ctx, func(ctx context.Context) error { return v.Limiter.Adjust(ctx, v.Subject, delta) }); err != nil {
		m.report(ctx, &v.Subject, "correction_failed", "", err)
	}
}

// chargedAnyway reports whether a request that would have been refused was
// charged all the same, as it is when only dry-run limits are exceeded. Of a
// policy on the store that is not known, so it is taken to be so unless the
// whole middleware is in a dry run.
func (m *limiter) chargedAnyway(v *gate.Verdict) bool {
	if v.Outcome != core.WouldRefuse || len(v.Limits) == 0 {
		return false
	}
	if len(v.Subject.Limits) != len(v.Limits) {
		return !m.DryRun
	}
	for i, status := range v.Limits {
		if status.Exceeded && !v.Subject.Limits[i].DryRun {
			return false
		}
	}
	return true
}

// read takes the amount of a unit from a header or trailer, unless the handler
// has reported it directly or the answer is not its own.
func (m *meter) read(unit string, h http.Header, name string) error {
	text := h.Get(name)
	if trailer := h[http.TrailerPrefix+http.CanonicalHeaderKey(name)]; len(trailer) > 0 {
		text = trailer[0]
	}
	if text == "" {
		return nil
	}
	amount, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || amount < 0 || amount > core.MaxCount {
		return fmt.Errorf("response header %s is %.40q, not a whole number from 0 to 2^53", name, text)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, reported := m.actual[unit]; !reported && !m.unused {
		m.actual[unit] = amount
	}
	return nil
}

func (m *meter) delta() core.Charge {
	m.mu.Lock()
	defer m.mu.Unlock()
	delta := core.Charge{ID: m.estimate.ID, Units: make(map[string]int64)}
	// A repeat under one ID paid nothing, so its refund would be another's estimate.
	if m.unused && m.estimate.ID == "" {
		for unit := range m.estimate.Units {
			if _, reported := m.actual[unit]; !reported {
				m.actual[unit] = 0
			}
		}
	}
	for unit, actual := range m.actual {
		if unit == "" {
			delta.Cost = actual - cmp.Or(m.estimate.Cost, 1)
		} else if estimate := m.estimate.Units[unit]; actual != estimate {
			delta.Units[unit] = actual - estimate
		}
	}
	return delta
}
