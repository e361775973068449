package middleware

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/hold"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// Limit charges each request to a policy of the store, for the tenant and
// caller of [Identify] or else the client's address. Answers get RateLimit
// headers, and a refusal is a 429 with Retry-After. In an outage of the store,
// this process counts on from the state that the store last reported.
func Limit(store core.Limiter, policy string) func(http.Handler) http.Handler {
	return LimitWith(store, LimitOptions{Policy: policy})
}

// LimitWith is [Limit] with options. It panics on a wrong one.
func LimitWith(store core.Limiter, opts LimitOptions) func(http.Handler) http.Handler {
	mustConstruct("LimitWith", store, opts.Validate())
	return limiters{newLimiter(KindLimit, store, opts)}.sparingPreflights
}

// LimitAll is [Limit] for several policies, such as one for the whole API and a
// tighter one for a route. A request is charged to all of them or none, in one
// call to the store.
func LimitAll(store core.Limiter, policies ...string) func(http.Handler) http.Handler {
	each := make([]LimitOptions, len(policies))
	for i, policy := range policies {
		each[i].Policy = policy
	}
	return LimitAllWith(store, each...)
}

// LimitAllWith is [LimitAll] with options for each policy. It panics on a wrong
// one. The shortest Timeout applies, and the OnRefused of the policy that refuses.
func LimitAllWith(store core.Limiter, each ...LimitOptions) func(http.Handler) http.Handler {
	var all limiters
	var names []string
	for _, opts := range each {
		mustConstruct("LimitAllWith", store, opts.Validate())
		all, names = append(all, newLimiter(KindLimit, store, opts)), append(names, opts.Policy)
	}
	mustConstruct("LimitAllWith", store, settings.CheckPolicies(names))
	return all.sparingPreflights
}

// limiters are the policies of one middleware, which share its store and kind.
// The Index of a [gate.Item] is its place among them.
type limiters []*limiter

// A limiter is one policy with its options.
type limiter struct {
	LimitOptions
	kind     Kind
	store    core.Limiter
	gate     *gate.Gate
	retries  *retry.Group
	reporter *reporter
	attempts gate.Attempts           // under CountStatuses
	sums     map[string]settings.Sum // of UsageJSON
}

func newLimiter(kind Kind, store core.Limiter, opts LimitOptions) *limiter {
	opts.Limits = settings.Named(opts.Policy, opts.Limits)
	opts.TrustedProxies = slices.Clone(opts.TrustedProxies)
	opts.CountStatuses = slices.Clone(opts.CountStatuses)
	opts.UsageHeaders = maps.Clone(opts.UsageHeaders)
	return &limiter{
		LimitOptions: opts, kind: kind, store: store, sums: parseSums(opts.UsageJSON),
		gate: gate.New(gate.MemoryOf(store), gate.Options{
			OnOutage: gate.Mode(opts.OnOutage), Timeout: opts.Timeout,
			Fallback: settings.Named(opts.Policy, opts.Fallback), Assume: settings.Named(opts.Policy, opts.Assume),
		}),
		retries:  retry.Of(store),
		reporter: newReporter(opts.Observer, opts.Logger),
	}
}

func (all limiters) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { all.serve(w, r, next) })
}

func (all limiters) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx := r.Context()
	items := all.appendItems(make([]gate.Item, 0, 2), r)
	if len(items) == 0 {
		next.ServeHTTP(w, r)
		return
	}
	ruling, attempt, err := all.check(ctx, items)
	defer attempt.End(false)
	if err != nil {
		for i := range items {
			all[items[i].Index].report(ctx, &items[i].Subject, LimitError, "", err)
		}
		markUnused(ctx)
		problem.FromStore(err).Write(w)
		return
	}
	writer := &limitWriter{ResponseWriter: w, bodiless: r.Method == http.MethodHead, release: all.hold(ctx, ruling)}
	defer writer.finish()
	all.announce(ctx, w.Header(), ruling)
	if !ruling.Allowed() {
		if m := all[ruling.Refuser().Index]; m.kind != KindLimit || !answerRetry(w, r, m.store, ruling) {
			m.refuse(w, r, *ruling.Decision)
		}
		return
	}
	if attempt == nil && !all.followUp(ruling) {
		ruling.Recycle()
		next.ServeHTTP(writer, r)
		return
	}
	writer.onStatus = all.refunder(ctx, w.Header(), ruling, attempt)
	all.pass(writer, r, ruling, next)
}

// followUp reports whether the handler's run or answer can change what was charged.
func (all limiters) followUp(ruling *gate.Ruling) bool {
	for i := range ruling.Verdicts {
		if v := &ruling.Verdicts[i]; v.Permit != 0 || v.HasQuota() || all[v.Index].meters(v) {
			return true
		}
	}
	return false
}

// pass runs the handler of a request that is allowed, and settles what it has used.
func (all limiters) pass(writer *limitWriter, r *http.Request, ruling *gate.Ruling, next http.Handler) {
	client := r.Context()
	ctx, stop := graceFor(client, ruling)
	if stop != nil {
		defer stop()
		r = r.WithContext(ctx)
	}
	if inner, settle := all.meter(ctx, ruling, writer); settle != nil {
		defer settle()
		r = r.WithContext(inner)
	}
	defer func() { all.disown(ctx, ruling, writer.status) }() // also if the answer is aborted
	if writer.tally != nil {
		writer.tally.serve(writer, r, next)
	} else {
		next.ServeHTTP(writer, r)
	}
	if writer.status == 0 {
		all.concludeSilence(client, ruling, writer)
	}
}

// appendItems appends what r is charged in each policy that does not exempt it.
func (all limiters) appendItems(items []gate.Item, r *http.Request) []gate.Item {
	for i, m := range all {
		subject := core.Subject{Policy: m.Policy, Limits: m.Limits}
		subject.Tenant, subject.Caller = m.Identify.of(r)
		if m.Exempt != nil && m.Exempt(r) {
			m.report(r.Context(), &subject, LimitExempt, "", nil)
			continue
		}
		subject.Address = clientaddr.Resolver(m.TrustedProxies).Client(r)
		items = append(items, gate.Item{Gate: m.gate, Index: i, Subject: subject, Charge: m.chargeFor(r)})
	}
	return items
}

// announce reports each verdict, and sets the RateLimit headers.
func (all limiters) announce(ctx context.Context, h http.Header, ruling *gate.Ruling) {
	legacy := false
	for i := range ruling.Verdicts {
		v := &ruling.Verdicts[i]
		m := all[v.Index]
		legacy = legacy || m.LegacyHeaders
		if (m.Observer != nil || ruling.Outage != nil) && !limit.Bystander(&v.Decision) {
			m.report(ctx, &v.Subject, string(v.Outcome), limit.Refuser(v.Limits), ruling.Outage)
		}
	}
	if all[0].kind == KindLimit { // the fleet's reserve is not the client's allowance
		gate.SetHeaders(h, *ruling.Decision, legacy)
	}
}

func (m *limiter) chargeFor(r *http.Request) core.Charge {
	charge := core.Charge{DryRun: m.DryRun}
	_, charge.Verified = VerifiedAPIKey(r.Context())
	if m.Cost != nil {
		charge.Cost = m.Cost(r)
	}
	if m.Units != nil {
		charge.Units = m.Units(r)
	}
	if m.ChargeID != nil {
		charge.ID = m.ChargeID(r)
	}
	return charge
}

func (m *limiter) refuse(w http.ResponseWriter, r *http.Request, d core.Decision) {
	markUnused(r.Context())
	if d.Outcome == core.OutOfCredit {
		NotRun(r.Context()) // or idempotency further out would replay this after a top-up
	}
	p := gate.Refusal(d)
	if m.OnRefused == nil {
		p.Write(w)
		return
	}
	p.SetRetryAfter(w.Header())
	m.OnRefused(w, r, d)
}

// hold renews the request's permits, and returns the call that frees each.
func (all limiters) hold(ctx context.Context, ruling *gate.Ruling) (release []func()) {
	for i := range ruling.Verdicts {
		if v := &ruling.Verdicts[i]; v.Permit != 0 {
			release = append(release, all[v.Index].hold(ctx, v))
		}
	}
	return release
}

// hold renews a permit until release is called. A request whose permit is lost
// runs on: to cut it off would waste the work that the limit protects.
func (m *limiter) hold(ctx context.Context, v *gate.Verdict) (release func()) {
	var released atomic.Bool
	var renewal hold.Renewal
	renewal.Start(v.PermitTTL, time.Now(), func() hold.Next {
		err := v.Renew(ctx)
		if err != nil && !released.Load() {
			m.report(ctx, &v.Subject, LimitRenewFailed, "", err)
		}
		if errors.Is(err, core.ErrNotOwner) {
			return hold.Never
		}
		return hold.OnSchedule
	})
	return func() {
		released.Store(true)
		renewal.Stop()
		m.persist(ctx, v, LimitReleaseFailed, retry.Task{Kind: retry.Withdrawal, For: v.PermitTTL, Call: v.Release})
	}
}

// persist makes a call, and repeats it in the background if it fails. It reports
// the outcome failed when it gives up.
func (m *limiter) persist(ctx context.Context, v *gate.Verdict, failed string, task retry.Task) {
	task.Timeout = cmp.Or(m.Timeout, gate.DefaultTimeout)
	task.Done = func(err error) {
		if err != nil && !errors.Is(err, core.ErrNotOwner) {
			m.report(ctx, &v.Subject, failed, "", err)
		}
	}
	if err := task.Call(ctx); !retry.Worthwhile(err) || !m.retries.Go(ctx, task) {
		task.Done(err)
	}
}

func (m *limiter) report(ctx context.Context, subject *core.Subject, outcome, refuser string, err error) {
	if m.Observer == nil && err == nil {
		return
	}
	m.reporter.report(ctx, Event{
		Middleware: m.kind, Outcome: outcome, Policy: m.Policy, Limit: refuser,
		Tenant: subject.Tenant, Caller: subject.Caller, Err: err,
	})
}
