package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	client "github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/middleware"
)

// serviceCommand makes this program one of the services below, so that each
// runs in a process of its own.
const serviceCommand = "service"

const (
	bareService      = "bare"
	pageService      = "page"
	shopService      = "shop"
	penstockService  = "penstock"
	redisRateService = "redis_rate"
	secureService    = "tls"

	remoteCacheService   = "remote_cache"
	embeddedCacheService = "embedded_cache"
)

func serve(ctx context.Context, kind, addr, store string) error {
	var handler http.Handler = http.HandlerFunc(answerOK)
	switch kind {
	case bareService:
	case secureService: // whose argument is its certificate
		return http.ListenAndServeTLS(addr, store, store, handler)
	case remoteCacheService:
		c, err := client.Dial(ctx, store)
		if err != nil {
			return err
		}
		handler = middleware.Cache(c, time.Hour)(http.HandlerFunc(answerPage))
	case embeddedCacheService:
		e, err := engine.Open(store)
		if err != nil {
			return err
		}
		handler = middleware.Cache(e, time.Hour)(http.HandlerFunc(answerPage))
	case pageService:
		handler = http.HandlerFunc(answerPage)
	case shopService:
		handler = http.HandlerFunc(answerShop)
	case penstockService:
		c, err := client.Dial(ctx, store)
		if err != nil {
			return err
		}
		// An outage must fail the run, not flatter it.
		handler = middleware.LimitWith(c, middleware.LimitOptions{Policy: "one", Identify: byTenant(), OnOutage: middleware.Deny})(handler)
	case redisRateService:
		handler = redisRate(redis_rate.NewLimiter(redis.NewClient(&redis.Options{Addr: store, PoolSize: 50})), handler)
	default:
		return fmt.Errorf("no service %q", kind)
	}
	return http.ListenAndServe(addr, handler)
}

func byTenant() middleware.Identifier { return middleware.By(middleware.FromHeader("X-Tenant"), nil) }

func answerOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }

var page = bytes.Repeat([]byte("penstock"), 512)

func answerPage(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html")
	w.Header().Set("Content-Length", strconv.Itoa(len(page)))
	_, _ = w.Write(page)
}

// redisRate does what the middleware does: the same limit and the same headers.
func redisRate(limiter *redis_rate.Limiter, next http.Handler) http.Handler {
	limit := redis_rate.Limit{Rate: 1000, Burst: 1e6, Period: time.Hour}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := limiter.Allow(r.Context(), r.Header.Get("X-Tenant"), limit)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		reset := int(math.Ceil(result.ResetAfter.Seconds()))
		w.Header().Set("RateLimit", `"rate";r=`+strconv.Itoa(result.Remaining)+";t="+strconv.Itoa(reset))
		w.Header().Set("RateLimit-Policy", `"rate";q=1000;w=3600`)
		if result.Allowed == 0 {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
}
