package middleware

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// ReportUsage gives the actual amount of a unit, or of the cost for unit "",
// that the request has used. When the handler returns, the difference from the
// first charge is given back or charged, into debt if need be. The last report
// for a unit counts.
//
// It acts on each enclosing [Limit] that has a meter, a limit with a unit or any of the
// options Cost, Units, UsageHeaders and UsageJSON, and does nothing elsewhere.
// An amount below 0 or above 2^53 counts as that bound.
func ReportUsage(ctx context.Context, unit string, amount int64) {
	for m, _ := valueOf(ctx, meterKey{}).(*meter); m != nil; m = m.outer {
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
	free   bool // nor is it billed
}

// markUnused tells each enclosing [Limit] that the answer is a replay or a refusal.
// The request still counts against limits, but is not billed. Its estimate of units
// goes back, and a usage header in the answer is that of an earlier run.
func markUnused(ctx context.Context) { markNoRun(ctx, true) }

// markCached is markUnused for an answer from the cache, which is billed as a request.
func markCached(ctx context.Context) { markNoRun(ctx, false) }

func markNoRun(ctx context.Context, free bool) {
	for m, _ := valueOf(ctx, meterKey{}).(*meter); m != nil; m = m.outer {
		m.mu.Lock()
		m.unused, m.free = true, free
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

// meters reports whether a request was charged, in a way that can be corrected.
// A plain count of requests cannot, which spares it a copy of the request.
func (m *limiter) meters(v *gate.Verdict) bool {
	return v.Billed() || v.Paid() || (m.Cost != nil || m.Units != nil || len(m.UsageHeaders)+len(m.sums) > 0 ||
		slices.ContainsFunc(v.Limits, func(s core.Status) bool { return s.Unit != "" })) && limit.Charged(&v.Decision)
}

// meter returns the context in which a handler can report its usage, and the call
// that settles it afterwards. That is nil if no policy can be corrected.
func (all limiters) meter(ctx context.Context, ruling *gate.Ruling, w *limitWriter) (inner context.Context, settle func()) {
	var steps []func()
	var headers []string
	inner = ctx
	for i := range ruling.Verdicts {
		v := &ruling.Verdicts[i]
		if m := all[v.Index]; m.meters(v) {
			usage := newMeter(inner, v.Charge)
			inner, headers = context.WithValue(inner, meterKey{}, usage), slices.AppendSeq(headers, maps.Values(m.UsageHeaders))
			steps = append(steps, func() { m.correct(ctx, v, usage, w) })
			for _, sum := range m.sums {
				if w.tally == nil {
					w.tally = &answerTally{holder: cmp.Or(v.Subject.Tenant, v.Subject.Caller, v.Subject.Address)}
				}
				w.tally.watch(sum)
			}
		}
	}
	if steps == nil {
		return ctx, nil
	}
	if len(headers) > 0 || w.tally != nil {
		var stop func()
		w.linger, stop = newLinger(inner, headers, w.tally != nil)
		inner, steps = w.linger.ctx, slices.Insert(steps, 0, stop)
	}
	return inner, inTurn(steps)
}

func inTurn(steps []func()) func() {
	return func() {
		for _, step := range steps {
			step()
		}
	}
}

// correct settles the difference between the estimate and the actual usage.
func (m *limiter) correct(ctx context.Context, v *gate.Verdict, usage *meter, w *limitWriter) {
	if v.Refunded {
		return
	}
	for unit, name := range m.UsageHeaders {
		if err := usage.read(unit, w.Header(), name); err != nil {
			m.report(ctx, &v.Subject, LimitCorrectionFailed, "", err)
		}
	}
	if !usage.conclude(m, w.tally) {
		m.report(ctx, &v.Subject, LimitUsageMissing, "", nil)
	}
	if delta := usage.delta(); delta.Cost != 0 || len(delta.Units) > 0 {
		m.adjust(ctx, v, delta)
	}
	if cost := usage.freeCost(); cost > 0 && (v.Billed() || v.Paid()) {
		m.adjust(ctx, v, v.Waiver(cost))
	}
}

func (m *limiter) adjust(ctx context.Context, v *gate.Verdict, delta core.Charge) {
	serial := retry.NextSerial() // a try whose reply is lost must not count again
	delta.ID = serial.ID(delta.ID)
	send := v.Correct(delta)
	task := retry.Task{Kind: retry.Correction, For: retry.CorrectionTime, Call: func(ctx context.Context) error {
		err := send(ctx)
		if err == nil {
			serial.Landed()
		}
		return err
	}}
	if v.Metered || v.Paid() {
		task.For, task.Stranded = retry.MeterTime, func() { v.Strand(delta) }
	}
	m.persist(ctx, v, LimitCorrectionFailed, task)
}

// read takes the amount of a unit from a header or trailer, unless the handler
// has reported it directly or the answer is not its own.
func (m *meter) read(unit string, h http.Header, name string) error {
	var text string
	name = http.CanonicalHeaderKey(name)
	if values := slices.Concat(h[name], h[http.TrailerPrefix+name]); len(values) > 0 {
		text = values[len(values)-1] // a trailer has the last word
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

// conclude takes from the body each amount that is still unknown, and reports
// whether all that the limiter awaited has come.
func (m *meter) conclude(of *limiter, body *answerTally) (complete bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unused {
		return true
	}
	complete = true
	for unit, sum := range of.sums {
		if _, reported := m.actual[unit]; !reported {
			amount, settled := body.amount(sum, m.estimate.Units[unit])
			m.actual[unit], complete = amount, complete && settled
		}
	}
	for unit := range of.UsageHeaders {
		_, reported := m.actual[unit]
		complete = complete && reported
	}
	return complete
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

// freeCost returns the cost that is to come off the bill. With an ID there is none,
// as the charge stands for every repeat, of which one will have run.
func (m *meter) freeCost() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.free || m.estimate.ID != "" {
		return 0
	}
	if cost, reported := m.actual[""]; reported {
		return cost
	}
	return cmp.Or(m.estimate.Cost, 1)
}
