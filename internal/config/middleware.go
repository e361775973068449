package config

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

func idempotencyShape(o *middleware.IdempotencyOptions) shape {
	return object(
		optional("required", boolean(&o.Required), "Refuse a request without a key."),
		optional("retention", positive(&o.Retention, duration), "How long a key is remembered. The default is 24h."),
		optional("lock", positive(&o.Lock, duration), "How long the proxy may be silent before the outcome is unknown. The default is 30s."),
		optional("wait", duration(&o.Wait), "How long a duplicate waits for the first answer. The default is not at all."),
		optional("on_unknown", choice(&o.OnUnknown, core.Hold, core.Retry), "What follows an unknown outcome. The default is hold."),
		optional("methods", several(&o.Methods, method), "The methods to act on. The default is POST, PUT, PATCH and DELETE."),
		optional("key", keyShape(&o.Key), "Where the key is. The default is the Idempotency-Key header."),
		optional("no_fingerprint", boolean(&o.NoFingerprint), "Replay for a known key whatever the request holds, as for webhooks."),
		optional("store", storeShape(o), "Which answers are stored: final (the default) or success, for only 2xx."),
		optional("release_on", releaseShape(o), "The statuses that free the key. Every other answer is stored."),
		optional("max_request_size", positive(&o.MaxRequestSize, size), "The largest body of a request with a key. The default is 10MiB."),
		optional("max_response_size", positive(&o.MaxResponseSize, size), "The largest stored answer. The default, and the most, is 4MiB."),
		optional("timeout", positive(&o.Timeout, duration), "The deadline of each call to the store. The default is 3s."),
		optional("save_wait", positive(&o.SaveWait, duration), "How long a client waits while a failed save is retried. The default is 10s."),
	).then(atMostOne("store", "release_on")).then(func(p place) { p.report(o.Validate()) })
}

func keyShape(key *middleware.KeySource) shape {
	var where string
	return object(
		optional("header", headerName(&where).then(func(place) { *key = middleware.KeyFromHeader(where) }), "The header that holds it."),
		optional("json", text(&where).then(func(place) { *key = middleware.KeyFromJSON(where) }), "A JSON pointer into the body, such as /data/id."),
	).then(exactlyOne("header", "json"))
}

func storeShape(o *middleware.IdempotencyOptions) shape {
	var word string
	return choice(&word, "final", "success").then(func(place) {
		if word == "success" {
			o.ShouldStore = middleware.StoreSuccess
		}
	})
}

func releaseShape(o *middleware.IdempotencyOptions) shape {
	var statuses []int
	return several(&statuses, status).then(func(place) {
		o.ShouldStore = func(status int, _ http.Header) bool { return !slices.Contains(statuses, status) }
	})
}

func cacheShape(o *middleware.CacheOptions) shape {
	return object(
		optional("ttl", duration(&o.TTL), "How long a response is fresh, unless it says so itself."),
		optional("stale_while_revalidate", duration(&o.StaleWhileRevalidate), "How long it is then served while it is refreshed."),
		optional("stale_if_error", duration(&o.StaleIfError), "How long it is then served if the upstream fails."),
		optional("jitter", share(&o.Jitter), "The most that is taken off a lifetime at random, such as 10% or 0.1."),
		optional("per_caller", boolean(&o.PerCaller), "Keep a copy for each caller, so that requests with credentials are cached."),
		optional("allow_no_cache", boolean(&o.AllowNoCache), "Let a request's no-cache force a refresh."),
		optional("tags", several(&o.Tags, text), "Tags for every response, beside those of its Cache-Tag header."),
		optional("wait", positive(&o.Wait, duration), "How long a request waits for another's load. The default is 10s."),
		optional("lock", positive(&o.Lock, duration), "How long a loading proxy may be silent before another takes over. The default is 5s."),
		optional("load_timeout", positive(&o.LoadTimeout, duration), "The deadline of a load. The default is 1m."),
		optional("pass_ttl", positive(&o.PassTTL, duration), "How long to remember that a response cannot be cached. The default is 5s."),
		optional("max_response_size", positive(&o.MaxResponseSize, size), "The largest body to cache. The default, and the most, is 4MiB."),
		optional("timeout", positive(&o.Timeout, duration), "The deadline of each call to the store. The default is 1s."),
		optional("foreground_refresh", boolean(&o.ForegroundRefresh), "Let the request that finds a stale response wait for the new one."),
	).then(func(p place) { p.report(o.Validate()) })
}

// share is a part of a whole, from 0 to 1.
func share(into *float64) shape {
	return scalar(into, "a share such as 10% or 0.1", func(s string) (float64, error) {
		number, percent := strings.CutSuffix(s, "%")
		value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if percent {
			value /= 100
		}
		if err == nil && value >= 0 && value <= 1 {
			return value, nil
		}
		return 0, errors.New("is not a share from 0 to 1, or from 0% to 100%")
	}, "number", "string")
}
