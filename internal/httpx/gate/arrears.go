package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/doubt"
	"github.com/penstock-gateway/penstock/internal/base/retry"
)

const (
	maxArrears  = 1 << 17 // half of them only for policies that are known to have a meter
	arrearsRest = time.Second
	reportTime  = 3 * time.Second
)

// An Adjuster is the part of a store that takes reports.
type Adjuster interface {
	Adjust(ctx context.Context, subject core.Subject, delta core.Charge) error
}

// arrears are what has passed without the store, summed by policy, tenant and day,
// until its meters have it. A sum gets its ID before it is first sent and never
// changes afterwards, so a report whose reply is lost counts once.
type arrears struct {
	mu      sync.Mutex // guards the fields below
	store   Adjuster
	sums    map[arrear]*core.Charge
	awaited bool // a task reports them, for which closing the store waits
	timed   bool // a timer does
	warned  bool

	sending sync.Mutex // is held for the report that is under way, and mu too to change it
	subject core.Subject
	report  *core.Charge
	doubted time.Time // since when the store may have it; sending alone guards this
}

type arrear struct {
	policy, tenant string
	day            int64  // its first millisecond
	id             string // of a charge that has its own
	unpaid         bool   // it is for the meter, and for no balance
}

// Owe has a charge that was admitted without the store reported when it returns.
// A store ignores the report for a policy without a meter or balance, so metered
// need only say whether this one is known to have one.
func (m *Memory) Owe(store Adjuster, s *core.Subject, amounts core.Charge, admitted time.Time, metered bool) {
	if len(s.Limits) > 0 || s.Tenant == "" {
		return
	}
	a, room := &m.arrears, maxArrears/2
	if metered {
		room = maxArrears
	}
	key := arrear{s.Policy, s.Tenant, admitted.Truncate(24 * time.Hour).UnixMilli(), amounts.ID, amounts.DryRun || amounts.MeterOnly}
	a.mu.Lock()
	defer a.mu.Unlock()
	sum := a.sums[key]
	switch {
	case sum != nil && key.id != "":
		return
	case sum != nil:
	case len(a.sums) >= room:
		if metered && !a.warned {
			a.warned = true
			slog.Error("too many tenants have passed during the outage; further ones go unmetered", "policy", s.Policy)
		}
		return
	default:
		if a.sums == nil {
			a.sums = map[arrear]*core.Charge{}
		}
		sum = &core.Charge{Units: map[string]int64{}, Admitted: key.day, MeterOnly: key.unpaid, ID: key.id, IDTTL: retry.MeterIDLife}
		a.sums[key] = sum
	}
	sum.Cost = bounded(sum.Cost + amounts.Cost)
	for unit, n := range amounts.Units {
		sum.Units[unit] = bounded(sum.Units[unit] + n)
	}
	a.store = store
	a.schedule(metered)
}

func bounded(n int64) int64 { return min(max(n, -core.MaxCount), core.MaxCount) }

// schedule sees to it that the sums are sent. The caller holds mu.
func (a *arrears) schedule(metered bool) {
	group := retry.Of(a.store)
	if metered && !a.awaited {
		a.awaited = group.Go(context.Background(), retry.Task{
			Kind: retry.Correction, For: retry.MeterTime, Timeout: time.Hour, Call: a.send,
			Done: func(err error) { a.resume(&a.awaited, err, err == nil) }, Stranded: a.strand,
		})
	}
	if !a.awaited && !a.timed && group.Open().Err() == nil {
		a.timed = true
		time.AfterFunc(arrearsRest, func() { a.resume(&a.timed, a.send(context.Background()), false) })
	}
}

// resume follows the end of a task or timer, which may have left something.
func (a *arrears) resume(running *bool, err error, metered bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if *running = false; err != nil || len(a.sums) > 0 {
		a.schedule(metered)
	}
}

// send reports until nothing is left, or the store fails.
func (a *arrears) send(ctx context.Context) error {
	a.sending.Lock()
	defer a.sending.Unlock()
	for store := a.next(); a.report != nil; store = a.next() {
		if err := a.try(ctx, store); err != nil {
			return err
		}
		a.mu.Lock()
		a.report, a.doubted = nil, time.Time{}
		a.mu.Unlock()
	}
	return nil
}

// try sends the report, and returns an error if that is to be done again.
func (a *arrears) try(ctx context.Context, store Adjuster) error {
	began := time.Now()
	if !a.doubted.IsZero() && began.Sub(a.doubted) >= retry.MeterTime { // the store is about to forget its ID
		logCorrection("usage unconfirmed: the meter may or may not have it", a.subject, *a.report)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, reportTime)
	defer cancel()
	err := store.Adjust(ctx, a.subject, *a.report)
	if a.doubted.IsZero() && doubt.In(err) {
		a.doubted = began
	}
	if retry.Worthwhile(err) && !errors.Is(err, core.ErrUnknownPolicy) {
		return err
	}
	if err != nil {
		slog.Error("the store has refused the usage of an outage", "policy", a.subject.Policy, "tenant", a.subject.Tenant, "error", err)
	}
	return nil
}

// next takes a sum for the report, unless one is still under way.
func (a *arrears) next() Adjuster {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.report != nil {
		return a.store
	}
	for key, sum := range a.sums {
		delete(a.sums, key)
		sum.ID = cmp.Or(sum.ID, rand.Text())
		a.subject, a.report = core.Subject{Policy: key.policy, Tenant: key.tenant}, sum
		return a.store
	}
	a.sums, a.warned = nil, false
	return a.store
}

// owe notes the charge of a request that has passed without the store, unless
// the check that failed with cause may have made it.
func (v *Verdict) owe(store core.Limiter, cause error) {
	v.creditor, v.admitted = store, time.Now()
	g, subject, admitted := v.Gate, v.Subject, v.admitted
	amounts := core.Charge{Cost: cmp.Or(v.Charge.Cost, 1), Units: maps.Clone(v.Charge.Units), ID: v.Charge.ID, DryRun: v.Charge.DryRun}
	doubt.Without(cause, func() { g.memory.Owe(store, &subject, amounts, admitted, g.metered.Load()) })
}

// oweMore notes a correction of that charge.
func (v *Verdict) oweMore(delta core.Charge) {
	if delta.ID, delta.MeterOnly = "", v.Charge.DryRun; v.Charge.ID != "" { // it counts once too, under an ID of its own
		delta.ID = fmt.Sprintf("%x", sha256.Sum256([]byte(v.Charge.ID)))
	}
	v.Gate.memory.Owe(v.creditor, &v.Subject, delta, v.admitted, v.Gate.metered.Load())
}

// Billed reports whether a meter may hold the charge of a request that was allowed.
func (v *Verdict) Billed() bool {
	return (v.Metered || v.creditor != nil && len(v.Subject.Limits) == 0) && v.Subject.Tenant != ""
}
