package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// Cache is the plain part of middleware.CacheOptions.
type Cache struct {
	TTL, StaleWhileRevalidate, StaleIfError               time.Duration
	Jitter                                                float64
	Query                                                 format.QueryRule
	Tags, CredentialHeaders, Vary, IgnoreCookies          []string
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
	case len(o.Query.Ignore) > 0 && len(o.Query.Only) > 0:
		return invalid("query.only", "cannot be set together with ignore")
	case slices.ContainsFunc(o.Vary, func(name string) bool { return strings.Contains(name, "*") }):
		return invalid("vary", "must name each header in full, with no *")
	case !(o.Jitter >= 0 && o.Jitter < 1): // NaN too
		return invalid("jitter", "must be at least 0 and less than 1")
	}
	return cmp.Or(
		CheckDuration("ttl", o.TTL, maxLifetime),
		CheckDuration("stale_while_revalidate", o.StaleWhileRevalidate, maxLifetime),
		CheckDuration("stale_if_error", o.StaleIfError, maxLifetime),
		CheckTags(o.Tags),
		checkNames("query.ignore", o.Query.Ignore, "&=,"),
		checkNames("query.only", o.Query.Only, "&=,"),
		checkNames("ignore_cookies", o.IgnoreCookies, ";=, \t"),
		CheckTokens("vary", o.Vary...),
		CheckTokens("credential_headers", o.CredentialHeaders...),
		CheckDuration("pass_ttl", o.PassTTL, time.Hour),
		CheckDuration("wait", o.Wait, time.Hour),
		CheckDuration("lock", o.Lock, time.Hour),
		CheckDuration("load_timeout", o.LoadTimeout, time.Hour),
		CheckDuration("timeout", o.Timeout, time.Hour),
	)
}

// checkNames refuses what is a list or has a value, and so would match nothing.
func checkNames(field string, names []string, separators string) error {
	for i, name := range names {
		if name == "" || strings.ContainsAny(name, separators) {
			return invalid(fmt.Sprintf("%s[%d]", field, i), fmt.Sprintf("is %q, but must be one name, in which * stands for any text", name))
		}
	}
	return nil
}

// CheckTags accepts the tags of a page or a value, and leaves room for that of its URL or key.
func CheckTags(tags []string) error {
	if len(tags) >= core.MaxTags {
		return invalid("tags", fmt.Sprintf("must be at most %d", core.MaxTags-1))
	}
	if slices.ContainsFunc(tags, func(tag string) bool { return tag == "" || len(tag) > core.MaxKeySize }) {
		return invalid("tags", fmt.Sprintf("must each have 1 to %d bytes", core.MaxKeySize))
	}
	return nil
}
