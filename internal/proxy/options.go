package proxy

import (
	"net/http"
	"slices"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
	"github.com/penstock-gateway/penstock/middleware"
)

// The functions here turn a section of the config file into the options of its middleware.

func cacheOptions(s *settings.Cache) middleware.CacheOptions {
	return middleware.CacheOptions{
		TTL: s.TTL, StaleWhileRevalidate: s.StaleWhileRevalidate, StaleIfError: s.StaleIfError, Jitter: s.Jitter, Tags: s.Tags,
		PerCaller: s.PerCaller, PerTenant: s.PerTenant, AllowNoCache: s.AllowNoCache, ForegroundRefresh: s.ForegroundRefresh, MaxResponseSize: s.MaxResponseSize,
		Query: middleware.CacheQuery(s.Query), Vary: s.Vary, IgnoreCookies: s.IgnoreCookies,
		PassTTL: s.PassTTL, Wait: s.Wait, Lock: s.Lock, LoadTimeout: s.LoadTimeout, Timeout: s.Timeout,
	}
}

func idempotencyOptions(s *settings.Idempotency) middleware.IdempotencyOptions {
	o := middleware.IdempotencyOptions{
		Required: s.Required, NoFingerprint: s.NoFingerprint, Retention: s.Retention, Lock: s.Lock, Wait: s.Wait, Timeout: s.Timeout,
		SaveWait: s.SaveWait, OnUnknown: s.OnUnknown, Methods: s.Methods, MaxRequestSize: s.MaxRequestSize, MaxResponseSize: s.MaxResponseSize,
	}
	if s.KeyHeader != "" {
		o.Key = middleware.KeyFromHeader(s.KeyHeader)
	} else if s.KeyPointer != "" {
		o.Key = middleware.KeyFromJSON(s.KeyPointer)
	}
	if s.OnlySuccess {
		o.ShouldStore = middleware.StoreSuccess
	} else if s.ReleaseOn != nil {
		o.ShouldStore = func(status int, _ http.Header) bool { return !slices.Contains(s.ReleaseOn, status) }
	}
	return o
}

func reserveOptions(s *settings.Reserve) middleware.ReserveOptions {
	return middleware.ReserveOptions{
		Name: s.Name, Capacity: s.Capacity, Share: s.Share, PermitTTL: s.PermitTTL,
		DryRun: s.DryRun, OnOutage: middleware.OutageMode(s.OnOutage), Timeout: s.Timeout,
		Critical: func(*http.Request) bool { return false }, // critical routes go without the middleware
	}
}

func limitOptions(l *config.Limit) middleware.LimitOptions {
	o := middleware.LimitOptions{
		Policy: l.Policy, Limits: l.Limits, UsageHeaders: l.UsageHeaders, UsageJSON: l.UsageJSON,
		CountStatuses: l.CountStatuses, DryRun: l.Charge.DryRun,
		OnOutage: middleware.OutageMode(l.OnOutage), Fallback: l.Fallback, Timeout: l.Timeout, LegacyHeaders: l.LegacyHeaders,
	}
	if l.Limits == nil {
		o.Assume = l.Known
	}
	// Either function makes the middleware track each request's usage.
	if l.Charge.Cost != 0 {
		o.Cost = func(*http.Request) int64 { return l.Charge.Cost }
	}
	if l.Charge.Units != nil {
		o.Units = func(*http.Request) map[string]int64 { return l.Charge.Units }
	}
	return o
}
