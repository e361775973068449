package config

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// Limit is the limit section of a route.
type Limit struct {
	Policy   string       // with Limits, only the name of their counters
	Limits   []core.Limit // nil for a policy of the store
	External bool         // the policy is not expected in this file

	Cost     int64
	Units    map[string]Unit
	OnOutage string
	DryRun   bool
}

// A Unit says how a request is charged in a unit other than requests.
type Unit struct {
	Estimate int64  // charged before the request runs
	Header   string // of the upstream's response: the true amount
}

// Idempotency is the idempotency section of a route.
type Idempotency struct {
	Required              bool
	Retention, Lock, Wait time.Duration
	OnUnknown             core.OnUnknown
}

// Cache is the cache section of a route.
type Cache struct {
	TTL, StaleWhileRevalidate, StaleIfError time.Duration
	PerCaller                               bool
}

func routeLimitShape(l *Limit) shape {
	return object(
		optional("policy", text(&l.Policy), "The policy to charge."),
		optional("limits", list(&l.Limits, limitShape), "The limits themselves, in place of a policy."),
		optional("on_outage", choice(&l.OnOutage, "allow", "local", "deny"), "What to do while the store is unreachable."),
	).then(exactlyOne("policy", "limits")).or(text(&l.Policy))
}

func idempotencyShape(o *Idempotency) shape {
	return object(
		optional("required", boolean(&o.Required), "Refuse a request without a key."),
		optional("retention", positive(&o.Retention, duration), "How long a key is remembered."),
		optional("lock", positive(&o.Lock, duration), "How long a silent proxy keeps a key."),
		optional("wait", duration(&o.Wait), "How long a duplicate waits for the first answer."),
		optional("on_unknown", choice(&o.OnUnknown, core.Hold, core.Retry), "What follows an unknown outcome."),
	)
}

func cacheShape(o *Cache) shape {
	return object(
		optional("ttl", duration(&o.TTL), "How long a response is fresh, unless it says."),
		optional("stale_while_revalidate", duration(&o.StaleWhileRevalidate), "How long it is then served while being refreshed."),
		optional("stale_if_error", duration(&o.StaleIfError), "How long it is then served if the upstream fails."),
	)
}
