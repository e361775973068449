package middleware

import (
	"log/slog"
	"net/http"
	"net/netip"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// OutageMode says what becomes of a request while the store is unreachable or
// unavailable. No other error of the store is an outage.
type OutageMode string

// The outage modes.
const (
	Allow OutageMode = "allow" // let it pass uncounted
	Local OutageMode = "local" // count it in this process, from the state that the store last reported
	Deny  OutageMode = "deny"  // answer 503
)

// LimitOptions configure [LimitWith]. Only Policy is required.
type LimitOptions struct {
	// Policy names a policy of the store. With Limits it only names their
	// counters, which all middleware with that name and store shares.
	Policy string

	// Limits, if any, are the limits themselves, charged all or none. A single
	// limit without a name takes the policy's.
	Limits []core.Limit

	// TrustedProxies are the peers whose X-Forwarded-For is believed. The
	// client's address is for limits per address, and stands in
	// where a request has no tenant or caller.
	TrustedProxies []netip.Prefix

	// Exempt lets a request pass without asking the store.
	Exempt func(*http.Request) bool

	// Cost returns what a request is charged on limits without a unit. A nil
	// function and a cost of zero both mean 1.
	Cost func(*http.Request) int64

	// Units returns what a request is charged on limits with a unit. That may
	// be an estimate, which [ReportUsage], UsageHeaders or UsageJSON correct.
	Units func(*http.Request) map[string]int64

	// UsageHeaders maps a unit, or "" for the cost, to the response header or
	// trailer in which the handler gives the actual amount. If the client hangs
	// up before that, the handler is left to finish: for a minute its writes
	// succeed and its context is not cancelled.
	UsageHeaders map[string]string

	// UsageJSON maps a unit to JSON pointers, such as "/usage/total_tokens", into
	// the answer or into each of its server-sent events. The actual amount is the
	// sum of the last number at each. One preset may stand for the pointers:
	// "openai" or "anthropic", or either with "_input" or "_output".
	//
	// The handler gets a request that cannot hide its usage, and is left to finish
	// if the client hangs up: for up to an hour, or ten minutes without a write.
	UsageJSON map[string][]string

	// CountStatuses, if any, are the only answers that count, such as 401 for a
	// login. Each request is charged before it runs, so that parallel ones cannot
	// overrun a limit, and refunded before any other answer is sent. One whose
	// client leaves or whose handler panics before that stays charged.
	CountStatuses []int

	// ChargeID returns up to 128 bytes that make a repeated request count once,
	// or "". A client that can choose it can repeat it for free requests.
	ChargeID func(*http.Request) string

	// DryRun counts and reports but lets every request pass that a limit or an
	// outage would have stopped.
	DryRun bool

	// OnOutage applies after Timeout. Empty means [Local].
	OnOutage OutageMode

	// Fallback, if any, is what [Local] counts in each process, from zero, in
	// place of the policy. A client that was spent or blocked stays refused.
	Fallback []core.Limit

	// Assume is what [Local] takes a policy of the store to be until the store
	// has reported it. Without it, requests pass until then.
	Assume []core.Limit

	// Timeout bounds each call to the store. Zero means half a second.
	Timeout time.Duration

	// LegacyHeaders adds X-RateLimit-Limit, -Remaining and -Reset.
	LegacyHeaders bool

	// OnRefused answers a request that is not allowed, in place of the problem. The
	// RateLimit headers and any Retry-After are already set.
	OnRefused func(http.ResponseWriter, *http.Request, core.Decision)

	Identify Identifier   // nil means what [Identify] found
	Observer Observer     // optional
	Logger   *slog.Logger // for failures of the store; nil means [slog.Default]
}

// Validate returns a [*core.InvalidError] for the first wrong option. Whether
// the store has the policy shows only on a request, as a 500.
func (o LimitOptions) Validate() error {
	return settings.Limit{
		Policy: o.Policy, Limits: o.Limits, Fallback: o.Fallback, Assume: o.Assume, UsageHeaders: o.UsageHeaders,
		TrustedProxies: o.TrustedProxies, Timeout: o.Timeout, OnOutage: gate.Mode(o.OnOutage),
		UsageJSON: o.UsageJSON, CountStatuses: o.CountStatuses, HasChargeID: o.ChargeID != nil,
	}.Validate()
}
