package middleware_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

// valuesOf returns an instance of a cache whose values are run numbers.
func valuesOf(rig *cacheRig, opts middleware.ValueOptions) *middleware.Values[[]int64] {
	opts.Logger = slog.New(slog.DiscardHandler)
	return middleware.NewValues[[]int64](rig.store, opts)
}

func (rig *cacheRig) create(ctx context.Context) ([]int64, error) {
	run := rig.runs.Add(1)
	middleware.CacheTag(ctx, "numbers")
	time.Sleep(time.Second)
	return []int64{run}, ctx.Err()
}

func (rig *cacheRig) wantValue(values *middleware.Values[[]int64], want int64) {
	rig.t.Helper()
	got, err := values.GetOrCreate(rig.t.Context(), "key", rig.create)
	if err != nil || got[0] != want {
		rig.t.Errorf("got %v, %v; want %d", got, err, want)
		return
	}
	got[0] = -1 // each caller has its own copy
}

func TestGetOrCreateLoadsOnce(t *testing.T) {
	cacheTest(t, nil, func(_ *testing.T, rig *cacheRig) {
		var wg sync.WaitGroup
		for range 3 {
			values := valuesOf(rig, middleware.ValueOptions{TTL: time.Minute})
			for range 100 {
				wg.Go(func() { rig.wantValue(values, 1) })
			}
		}
		wg.Wait()
		rig.wantRuns(1)
	})
}

func TestGetOrCreateSurvivesItsLoader(t *testing.T) {
	for name, fail := range map[string]func(context.Context) error{
		"error":   func(context.Context) error { return errors.New("broken") },
		"panic":   func(context.Context) error { panic("broken") },
		"exit":    func(context.Context) error { runtime.Goexit(); return nil },
		"timeout": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			cacheTest(t, nil, func(t *testing.T, rig *cacheRig) {
				values := valuesOf(rig, middleware.ValueOptions{TTL: time.Second, StaleIfError: 20 * time.Second, LoadTimeout: 3 * time.Second})
				broken := func(ctx context.Context) ([]int64, error) {
					time.Sleep(time.Second)
					return nil, fail(ctx)
				}
				var wg sync.WaitGroup
				wg.Go(func() {
					if _, err := values.GetOrCreate(t.Context(), "key", broken); err == nil {
						t.Error("the failure was not reported")
					}
				})
				synctest.Wait()
				for range 10 {
					wg.Go(func() { rig.wantValue(values, 1) })
				}
				wg.Wait()

				time.Sleep(time.Second)
				if got, err := values.GetOrCreate(t.Context(), "key", broken); err != nil || got[0] != 1 {
					t.Errorf("within stale-if-error: got %v, %v", got, err)
				}
				time.Sleep(20 * time.Second)
				if got, err := values.GetOrCreate(t.Context(), "key", broken); err == nil {
					t.Errorf("past stale-if-error: got %v", got)
				}
			})
		})
	}
}

func TestGetOrCreateGoesOnWithoutItsCaller(t *testing.T) {
	cacheTest(t, nil, func(t *testing.T, rig *cacheRig) {
		values := valuesOf(rig, middleware.ValueOptions{TTL: time.Minute, Wait: 600 * time.Millisecond})
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := values.GetOrCreate(ctx, "key", rig.create); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		if _, err := values.GetOrCreate(t.Context(), "key", rig.create); !errors.Is(err, middleware.ErrCacheBusy) {
			t.Errorf("got %v", err)
		}
		rig.wantValue(values, 1)
	})
}

func TestGetOrCreateRefreshesAStaleValue(t *testing.T) {
	cacheTest(t, nil, func(_ *testing.T, rig *cacheRig) {
		values := valuesOf(rig, middleware.ValueOptions{TTL: time.Minute, StaleWhileRevalidate: time.Minute})
		rig.wantValue(values, 1)
		time.Sleep(time.Minute)
		rig.wantValue(values, 1)
		rig.wantValue(values, 1)
		time.Sleep(2 * time.Second)
		rig.wantValue(values, 2)
	})
}

func TestGetOrCreateLosesToAnInvalidation(t *testing.T) {
	for _, what := range []struct{ keys, tags []string }{{keys: []string{"key"}}, {tags: []string{"numbers"}}} {
		cacheTest(t, nil, func(t *testing.T, rig *cacheRig) {
			values := valuesOf(rig, middleware.ValueOptions{TTL: time.Minute})
			go rig.wantValue(values, 1)
			synctest.Wait()
			if err := rig.store.Invalidate(t.Context(), what.keys, what.tags); err != nil {
				t.Fatal(err)
			}
			rig.wantValue(values, 2)
			rig.wantValue(values, 2)
		})
	}
}

func TestGetOrCreateWithBadInput(t *testing.T) {
	cacheTest(t, nil, func(t *testing.T, rig *cacheRig) {
		values := valuesOf(rig, middleware.ValueOptions{TTL: time.Minute})
		if _, err := values.GetOrCreate(t.Context(), "", rig.create); !errors.Is(err, core.ErrInvalid) {
			t.Errorf("an empty key: got %v", err)
		}
		if err := (middleware.ValueOptions{}).Validate(); !errors.Is(err, core.ErrInvalid) {
			t.Errorf("no TTL: got %v", err)
		}
		if err := rig.store.Put(t.Context(), "key", core.Item{Value: []byte(`"another type"`), TTL: time.Hour}); err != nil {
			t.Fatal(err)
		}
		rig.wantValue(values, 1)
		rig.wantValue(values, 1)
	})
}
