package config

import (
	"errors"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/middleware"
)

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
