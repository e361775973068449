package middleware_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

func TestCacheRetriesTheInvalidationOfAWrite(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
		link := &cacheLink{Cache: rig.store}
		writer, reader := rig.instanceOn(link, cacheMinute), rig.instance(cacheMinute)
		reader.get().want("v1")
		reader.do(t.Context(), http.MethodGet, "/own").want("v2")

		link.losesPurges.Store(true)
		writer.do(t.Context(), http.MethodPut, "/page")
		writer.do(t.Context(), http.MethodPut, "/own")
		writer.do(t.Context(), http.MethodGet, "/own").want("v5")
		time.Sleep(2 * time.Second)
		link.losesPurges.Store(false)
		time.Sleep(2 * time.Second)

		reader.get().want("v6")
		time.Sleep(2 * time.Second)
		writer.get().want("v6")
	})
}

// A lossyPurges is a store whose invalidations fail on demand, or as a client's do
// once their context has ended.
type lossyPurges struct {
	*engine.Engine
	down atomic.Bool
}

func (s *lossyPurges) Invalidate(ctx context.Context, keys, tags []string) error {
	if s.down.Load() || ctx.Err() != nil {
		return core.ErrUnavailable
	}
	return s.Engine.Invalidate(ctx, keys, tags)
}

func TestAProcessServesNoPageWhoseInvalidationItOwes(t *testing.T) {
	acme := func(*http.Request) (tenant, caller string) { return "acme", "ann" }
	for name, c := range map[string]struct {
		opts    middleware.CacheOptions
		written string
	}{
		"the URL":         {written: "/page"},
		"a group":         {written: "/product"},
		"a tenant's page": {middleware.CacheOptions{PerTenant: true, Identify: acme}, "/page"},
		"another query":   {middleware.CacheOptions{Query: middleware.CacheQuery{Ignore: []string{"utm"}}}, "/page?utm=1"},
	} {
		origin := func(w http.ResponseWriter, r *http.Request, run int64) {
			switch r.URL.Path {
			case "/page":
				w.Header().Set("Cache-Groups", `"catalog"`)
			case "/product":
				w.Header().Set("Cache-Group-Invalidation", `"catalog"`)
			}
			cacheVersions(0)(w, r, run)
		}
		t.Run(name, func(t *testing.T) {
			cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
				store := &lossyPurges{Engine: rig.store}
				c.opts.TTL = time.Minute
				reads, writes := rig.instanceOn(store, c.opts), rig.instanceOn(store, c.opts) // two routes of one process
				reads.get().want("v1")
				reads.do(t.Context(), http.MethodGet, "/other").want("v2")

				store.down.Store(true)
				writes.do(t.Context(), http.MethodPut, c.written).want("v3")
				reads.get().want("v4")
				reads.do(t.Context(), http.MethodGet, "/other").want("v2")

				store.down.Store(false)
				time.Sleep(2 * time.Second)
				reads.get().want("v5")
				reads.get().want("v5")
			})
		})
	}
}

func TestAnInvalidationOutlivesItsClient(t *testing.T) {
	cacheTest(t, cacheVersions(0, "Cache-Tag", "products"), func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		c.get().want("v1")
		ctx, hangUp := context.WithCancel(t.Context())
		hangUp()
		testkit.NoError(t, middleware.InvalidateTags(ctx, &lossyPurges{Engine: rig.store}, "products"))
		c.get().want("v2")
	})
}

func TestAWriteThatPanicsInvalidatesItsURL(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, run int64) {
		if r.Method == http.MethodPut {
			panic("after the commit")
		}
		cacheVersions(0)(w, r, run)
	}
	cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		c.get().want("v1")
		c.do(t.Context(), http.MethodPut, "/page").want("500")
		c.get().want("v3")
	})
}
