package settings

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// Cache is the plain part of middleware.CacheOptions.
type Cache struct {
	TTL, StaleWhileRevalidate, StaleIfError               time.Duration
	Jitter                                                float64
	Tags, CredentialHeaders                               []string
	PerCaller, PerTenant, AllowNoCache, ForegroundRefresh bool
	MaxResponseSize                                       int64
	PassTTL, Wait, Lock, LoadTimeout, Timeout             time.Duration
}

// Validate reports the first wrong setting.
func (o Cache) Validate() error {
	const maxLifetime = 10 * 365 * 24 * time.Hour
	switch {
	case o.MaxResponseSize < 0 || o.MaxResponseSize > core.MaxResultSize:
		return invalid("max_response_size", fmt.Sprintf("must be from 0 to %d bytes", core.MaxResultSize))
	case o.PerCaller && o.PerTenant:
		return invalid("per_tenant", "cannot be set together with per_caller")
	case !(o.Jitter >= 0 && o.Jitter < 1): // NaN too
		return invalid("jitter", "must be at least 0 and less than 1")
	}
	return cmp.Or(
		CheckDuration("ttl", o.TTL, maxLifetime),
		CheckDuration("stale_while_revalidate", o.StaleWhileRevalidate, maxLifetime),
		CheckDuration("stale_if_error", o.StaleIfError, maxLifetime),
		CheckTags(o.Tags),
		CheckTokens("credential_headers", o.CredentialHeaders...),
		CheckDuration("pass_ttl", o.PassTTL, time.Hour),
		CheckDuration("wait", o.Wait, time.Hour),
		CheckDuration("lock", o.Lock, time.Hour),
		CheckDuration("load_timeout", o.LoadTimeout, time.Hour),
		CheckDuration("timeout", o.Timeout, time.Hour),
	)
}

// CheckTags leaves room for the tag of a page's URL.
func CheckTags(tags []string) error {
	if len(tags) >= core.MaxTags {
		return invalid("tags", fmt.Sprintf("must be at most %d", core.MaxTags-1))
	}
	if slices.ContainsFunc(tags, func(tag string) bool { return tag == "" || len(tag) > core.MaxKeySize }) {
		return invalid("tags", fmt.Sprintf("must each have 1 to %d bytes", core.MaxKeySize))
	}
	return nil
}
