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
	return newLimiter(KindLimit, store, opts).wrap
}

type limiter struct {
	LimitOptions
	kind     Kind
	store    core.Limiter
	gate     *gate.Gate
	retries  *retry.Group
	reporter *reporter
}

func newLimiter(kind Kind, store core.Limiter, opts LimitOptions) *limiter {
	opts.Limits = settings.Named(opts.Policy, opts.Limits)
	opts.TrustedProxies = slices.Clone(opts.TrustedProxies)
	opts.UsageHeaders = maps.Clone(opts.UsageHeaders)
	return &limiter{
		LimitOptions: opts, kind: kind, store: store,
		gate: gate.New(gate.MemoryOf(store), gate.Options{
			OnOutage: gate.Mode(opts.OnOutage), Timeout: opts.Timeout,
			Fallback: settings.Named(opts.Policy, opts.Fallback), Assume: settings.Named(opts.Policy, opts.Assume),
		}),
		retries:  retry.Of(store),
		reporter: newReporter(opts.Observer, opts.Logger),
	}
}

func (m *limiter) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serve(w, r, next) })
}

func (m *limiter) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx := r.Context()
	subject := core.Subject{Policy: m.Policy, Limits: m.Limits}
	subject.Tenant, subject.Caller = m.Identify.of(r)
	if m.Exempt != nil && m.Exempt(r) {
		m.report(ctx, &subject, LimitExempt, "", nil)
		next.ServeHTTP(w, r)
		return
	}
	if subject.Tenant == "" || subject.Caller == "" {
		subject.Address = clientaddr.Resolver(m.TrustedProxies).Client(r)
	}

	charge := m.chargeFor(r)
	verdict, err := m.gate.Check(ctx, m.store, &subject, charge)
	if err != nil {
		m.report(ctx, &subject, LimitError, "", err)
		markUnused(ctx)
		problem.FromStore(err).Write(w)
		return
	}
	writer := &limitWriter{ResponseWriter: w, bodiless: r.Method == http.MethodHead, release: m.hold(ctx, verdict)}
	defer writer.finish()
	if m.Observer != nil || verdict.Outage != nil {
		m.report(ctx, &subject, string(verdict.Outcome), limit.Refuser(verdict.Limits), verdict.Outage)
	}
	if m.kind == KindLimit { // the fleet's reserve is not the client's allowance
		gate.SetHeaders(w.Header(), verdict.Decision, m.LegacyHeaders)
	}
	if !verdict.Allowed() {
		if m.kind != KindLimit || !answerRetry(w, r, m.store, verdict) {
			m.refuse(w, r, verdict.Decision)
		}
		return
	}
	if m.meters(verdict) {
		usage, inner := newMeter(ctx, charge), ctx
		defer m.correct(ctx, verdict, usage, w.Header())
		if len(m.UsageHeaders) > 0 {
			var stop func()
			writer.linger, stop = newLinger(ctx, m.UsageHeaders)
			inner = writer.linger.ctx
			defer stop()
		}
		r = r.WithContext(context.WithValue(inner, meterKey{}, usage))
	}
	next.ServeHTTP(writer, r)
}

func (m *limiter) chargeFor(r *http.Request) core.Charge {
	charge := core.Charge{DryRun: m.DryRun}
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
	p := gate.Refusal(d)
	if m.OnRefused == nil {
		p.Write(w)
		return
	}
	p.SetRetryAfter(w.Header())
	m.OnRefused(w, r, d)
}

// hold renews a permit until release is called, which is nil if there is no
// permit. A request whose permit is lost runs on: to cut it off would waste the
// work that the limit protects.
func (m *limiter) hold(ctx context.Context, v *gate.Verdict) (release func()) {
	if v.Permit == 0 {
		return nil
	}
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
