package middleware

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/keyed"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// IdempotencyOptions configure [IdempotencyWith]. The zero value is what
// [Idempotency] uses.
type IdempotencyOptions struct {
	// Required refuses a request without a key with a 400. Otherwise such a
	// request runs as usual.
	Required bool

	// Database, from sqltx.New or pgxtx.New, runs the handler in a PostgreSQL
	// transaction that also stores its answer, so that no crash leaves an unknown
	// outcome. A status below 400 commits. A 4xx is stored without the handler's
	// writes, unless it calls [KeepWrites]. A 5xx or a panic rolls back and frees the key.
	Database *Database

	// Retention is how long a key is remembered, from its first use. Zero means
	// 24 hours, and the most is 90 days. A held key stays until it is settled.
	Retention time.Duration

	// Lock is how long this process may stay silent before the outcome counts
	// as unknown. It is renewed while the handler runs, so it does not bound
	// the handler. Zero means 30 seconds, or Retention if that is shorter.
	Lock time.Duration

	// Wait is how long a duplicate waits for the first request's answer before
	// it gets a 409.
	Wait time.Duration

	// OnUnknown says what follows a panic or a lapsed lock. Empty means
	// [core.Hold]. With [core.Retry] the next request runs the handler again,
	// also after a 5xx, so the handler must look at [Attempt].
	OnUnknown core.OnUnknown

	// Resolver, if set, is asked what became of a held key, so that no person has to.
	Resolver Resolver

	// Methods are those that the middleware acts on. Empty means POST, PUT,
	// PATCH and DELETE.
	Methods []string

	// Key says where the key is. The zero value is the Idempotency-Key header.
	Key KeySource

	// NoFingerprint replays for a known key whatever the request holds. It
	// suits webhooks, whose redeliveries may differ from the first.
	NoFingerprint bool

	// ShouldStore reports whether an answer is stored. If not, the key goes back to
	// what it was, so the handler must have had no effect. Nil means [StoreFinal].
	// A 408, 502 or 504 that it accepts is an unknown outcome, and is not stored.
	ShouldStore func(status int, header http.Header) bool

	// MaxRequestSize bounds the body of a request with a key, which is held in memory
	// or in a temporary file. Zero means 10 MiB.
	MaxRequestSize int64

	// MaxResponseSize bounds a stored answer, headers included. Zero means 4 MiB,
	// which is also the most.
	MaxResponseSize int64

	// CredentialHeaders count as credentials beside those whose names say so,
	// such as Authorization, Api-Key and X-Auth-Token.
	CredentialHeaders []string

	// Timeout bounds each call to the store. Zero means 3 seconds.
	Timeout time.Duration

	// SaveWait is how long a client is kept waiting while a failed save is
	// retried. Then it gets a 503, and the retries go on. Zero means 10 seconds.
	SaveWait time.Duration

	Identify Identifier   // nil means what [Identify] found
	Observer Observer     // optional
	Logger   *slog.Logger // for failures of the store; nil means [slog.Default]
}

// StoreFinal stores every answer but those that ask the client to try again:
// 401, 403, 425, 429, and 503 with Retry-After.
func StoreFinal(status int, header http.Header) bool { return keyed.Final(status, header) }

// StoreSuccess stores only a 2xx, so that a failed webhook is handled again
// when it is redelivered.
func StoreSuccess(status int, _ http.Header) bool { return status/100 == 2 }

// Validate returns a [*core.InvalidError] for the first wrong option.
func (o IdempotencyOptions) Validate() error {
	return settings.Idempotency{
		Retention: o.Retention, Lock: o.Lock, Wait: o.Wait, Timeout: o.Timeout, SaveWait: o.SaveWait,
		OnUnknown: o.OnUnknown, Methods: o.Methods, CredentialHeaders: o.CredentialHeaders, MaxRequestSize: o.MaxRequestSize, MaxResponseSize: o.MaxResponseSize,
	}.Validate(cmp.Or(o.Key.err, o.checkResolver()))
}

func (o IdempotencyOptions) withDefaults() IdempotencyOptions {
	o.Retention = cmp.Or(o.Retention, core.DefaultRetention)
	o.Lock = cmp.Or(o.Lock, min(core.DefaultLock, o.Retention))
	o.MaxRequestSize = cmp.Or(o.MaxRequestSize, 10<<20)
	o.MaxResponseSize = cmp.Or(o.MaxResponseSize, core.MaxResultSize)
	o.Timeout = cmp.Or(o.Timeout, 3*time.Second)
	o.SaveWait = cmp.Or(o.SaveWait, 10*time.Second)
	if o.Methods = slices.Clone(o.Methods); len(o.Methods) == 0 {
		o.Methods = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	}
	if o.Key.find == nil {
		o.Key = KeyFromHeader("Idempotency-Key")
	}
	if o.ShouldStore == nil {
		o.ShouldStore = StoreFinal
	}
	return o
}
