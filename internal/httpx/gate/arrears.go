package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/doubt"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

const (
	maxArrears  = 1 << 17 // half of them only for policies that are known to have a meter
	maxDetailed = 1 << 15 // and so many more, the first, that are by caller and quarter of an hour
	arrearsRest = time.Second
	reportTime  = 3 * time.Second
)

// An Adjuster is the part of a store that takes reports.
type Adjuster interface {
	Adjust(ctx context.Context, subject core.Subject, delta core.Charge) error
}

// arrears are what has passed without the store, summed by subject and time, until
// its meters and quotas have it. A sum gets its ID before it is first sent and never
// changes afterwards, so a report whose reply is lost counts once.
type arrears struct {
	mu      sync.Mutex // guards the fields below
	store   Adjuster
	sums    map[arrear]*debt
	queue   []arrear // the sums that are to be sent next
	awaited bool     // a task reports them, for which closing the store waits
	timed   bool     // a timer does
	warned  bool

	sending sync.Mutex // is held for the report that is under way, and mu too to change it
	subject core.Subject
	report  *core.Charge
	doubted time.Time // since when the store may have it; sending alone guards this

	stalled atomic.Bool // the last try has failed
}

type arrear struct {
	policy, tenant, caller string
	limits                 uint64 // a hash of inline limits
	since                  int64  // the first millisecond of its day, or quarter of an hour
	id                     string // of a charge that has its own
	unpaid                 bool   // it is for the meter, and for no limit
	failed                 bool   // it charges nothing: see [core.Charge.Doubted]
}

type debt struct {
	subject core.Subject
	core.Charge
}

// reportable reports whether the store may have a use for what a subject has passed with.
func reportable(s *core.Subject) bool {
	return len(s.Limits) == 0 || slices.ContainsFunc(s.Limits, func(l core.Limit) bool { return l.Calendar != "" || limit.Long(l.Period) })
}

// Owe has a charge that was admitted without the store reported when it returns.
// A store ignores the report for a policy without a meter, balance or long limit, so
// metered need only say whether this one is known to have a meter.
func (m *Memory) Owe(store Adjuster, s *core.Subject, amounts core.Charge, admitted time.Time, metered bool) {
	if !reportable(s) {
		return
	}
	a, room := &m.arrears, maxDetailed+maxArrears/2
	if metered {
		room = maxDetailed + maxArrears
	}
	key := arrear{
		policy: s.Policy, tenant: s.Tenant, caller: s.Caller,
		since: admitted.Truncate(15 * time.Minute).UnixMilli(), // in no time zone does a day begin within that
		id:    amounts.ID, unpaid: amounts.DryRun || amounts.MeterOnly, failed: amounts.Doubted,
	}
	for _, l := range s.Limits {
		key.limits = mix(key.limits, maphash.Comparable(m.seed, l))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sums[key] == nil && len(a.sums) >= maxDetailed && key.id == "" {
		key.caller, key.since = "", admitted.Truncate(24*time.Hour).UnixMilli()
	}
	sum := a.sums[key]
	switch {
	case sum != nil && (key.id != "" || key.failed && amounts.Cost > 0 && !limit.Young(sum.Cost+amounts.Cost, &amounts, "")):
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
			a.sums = map[arrear]*debt{}
		}
		sum = &debt{core.Subject{Policy: s.Policy, Limits: s.Limits, Tenant: s.Tenant, Caller: key.caller}, core.Charge{
			Units: map[string]int64{}, Admitted: admitted.UnixMilli(), ID: key.id, IDTTL: retry.MeterIDLife,
			MeterOnly: key.unpaid, Doubted: key.failed, Verified: amounts.Verified, Unverified: amounts.Unverified,
		}}
		a.sums[key] = sum
	}
	sum.Cost = bounded(sum.Cost + amounts.Cost)
	for unit, n := range amounts.Units {
		if sum.Units[unit] = bounded(sum.Units[unit] + n); sum.Units[unit] == 0 {
			delete(sum.Units, unit)
		}
	}
	if sum.Cost == 0 && len(sum.Units) == 0 { // as after a 401
		delete(a.sums, key)
		return
	}
	a.store = store
	a.schedule(metered)
}

// rank orders the reports. Failures come first, so that the store knows whose charges
// are not to last, and refunds last, since no count falls below zero.
func (d *debt) rank() int {
	if d.Doubted {
		return 0
	}
	least := d.Cost
	for _, n := range d.Units {
		least = min(least, n)
	}
	if least < 0 {
		return 2
	}
	return 1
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
	err := a.sendLocked(ctx)
	a.sending.Unlock()
	a.stalled.Store(err != nil)
	return err
}

// hurry sends now what waits for its next try, since the store has answered a check.
// Until it has the sums, it admits again what they have spent.
func (a *arrears) hurry() {
	if a.stalled.Load() && a.stalled.Swap(false) && a.sending.TryLock() {
		go func() {
			defer a.sending.Unlock()
			_ = a.sendLocked(context.Background()) // the task or timer is still there to try again
		}()
	}
}

func (a *arrears) sendLocked(ctx context.Context) error {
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
	if a.report.Doubted && doubt.In(err) { // it has no ID
		return nil
	}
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
	for len(a.sums) > 0 {
		if len(a.queue) == 0 {
			var ranks [3][]arrear
			for key, sum := range a.sums {
				ranks[sum.rank()] = append(ranks[sum.rank()], key)
			}
			a.queue = slices.Concat(ranks[:]...)
		}
		key := a.queue[0]
		a.queue = a.queue[1:]
		if sum := a.sums[key]; sum != nil {
			delete(a.sums, key)
			if !sum.Doubted {
				sum.ID = cmp.Or(sum.ID, rand.Text())
			}
			a.subject, a.report = sum.subject, &sum.Charge
			return a.store
		}
	}
	a.sums, a.queue, a.warned = nil, nil, false
	return a.store
}

// owe notes the charge of a request that has passed without the store, unless
// the check that failed with cause may have made it.
func (v *Verdict) owe(store core.Limiter, cause error) {
	if !reportable(&v.Subject) {
		return
	}
	v.creditor, v.admitted = store, time.Now()
	g, subject, amounts, admitted := v.Gate, v.Subject, v.Charge, v.admitted
	amounts.Cost, amounts.Units = cmp.Or(amounts.Cost, 1), maps.Clone(amounts.Units)
	doubt.Without(cause, func() { g.memory.Owe(store, &subject, amounts, admitted, g.metered.Load()) })
}

// oweMore notes a correction of that charge.
func (v *Verdict) oweMore(delta core.Charge) {
	c := &v.Charge
	delta.ID, delta.MeterOnly, delta.Verified, delta.Unverified = "", c.DryRun, c.Verified, c.Unverified
	if c.ID != "" && !delta.Doubted { // it counts once too, under an ID of its own
		delta.ID = fmt.Sprintf("%x", sha256.Sum256([]byte(c.ID)))
	}
	v.Gate.memory.Owe(v.creditor, &v.Subject, delta, v.admitted, v.Gate.metered.Load())
	if delta.Doubted {
		v.doubted = true
	} else if v.doubted { // a failure that outweighed its charge would discredit the tenant's real use
		delta.Doubted = true
		v.oweMore(delta)
	}
}

// Billed reports whether a meter or the arrears may hold the charge of a request that was allowed.
func (v *Verdict) Billed() bool { return v.Metered && v.Subject.Tenant != "" || v.creditor != nil }
