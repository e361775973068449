package middleware

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
	"github.com/penstock-gateway/penstock/middleware/internal/singleflight"
)

// ErrCacheBusy means that [Values.GetOrCreate] waited in vain for another
// caller's load, and had no outdated copy to return.
var ErrCacheBusy = singleflight.ErrBusy

// ValueOptions configure [NewValues]. Only TTL is required. The fields mean
// what they do in [CacheOptions].
type ValueOptions struct {
	TTL                  time.Duration
	StaleWhileRevalidate time.Duration
	StaleIfError         time.Duration
	Jitter               float64
	Tags                 []string

	// AcrossTenants lets all tenants share a value. Without it, each tenant that
	// [Identify] has put in the context has its own.
	AcrossTenants bool

	Wait        time.Duration
	Lock        time.Duration
	LoadTimeout time.Duration // after it, the loader's context is cancelled
	Timeout     time.Duration

	// Marshal and Unmarshal, if both are set, take the place of encoding/json.
	Marshal   func(value any) ([]byte, error)
	Unmarshal func(data []byte, pointer any) error

	Observer Observer
	Logger   *slog.Logger
}

// Validate returns a [*core.InvalidError] for the first wrong option.
func (o ValueOptions) Validate() error {
	switch {
	case o.TTL == 0:
		return invalid("ttl", "is required")
	case (o.Marshal == nil) != (o.Unmarshal == nil):
		return invalid("marshal", "and unmarshal must be set together")
	}
	return settings.Cache{
		TTL: o.TTL, StaleWhileRevalidate: o.StaleWhileRevalidate, StaleIfError: o.StaleIfError, Jitter: o.Jitter, Tags: o.Tags,
		Wait: o.Wait, Lock: o.Lock, LoadTimeout: o.LoadTimeout, Timeout: o.Timeout,
	}.Validate()
}

func (o ValueOptions) timing() loadTiming {
	return loadTiming{o.Wait, o.Lock, o.LoadTimeout, o.Timeout}
}

// Values caches things that are not responses, with the protection that
// [Cache] gives those. Make one for each kind of value and keep it: it is what
// lets the callers in a process share one wait. It is safe for concurrent use.
type Values[T any] struct {
	opts        ValueOptions
	loadTimeout time.Duration
	reporter    *reporter
	group       *singleflight.Group
}

// NewValues returns a cache of values of type T. It panics if an option is wrong.
func NewValues[T any](store core.Cache, opts ValueOptions) *Values[T] {
	mustConstruct("NewValues", store, opts.Validate())
	if opts.Marshal == nil {
		opts.Marshal, opts.Unmarshal = json.Marshal, json.Unmarshal
	}
	opts.Tags = slices.Clone(opts.Tags)
	timing, rep := opts.timing().withDefaults(), newReporter(opts.Observer, opts.Logger)
	return &Values[T]{opts: opts, loadTimeout: timing.load, reporter: rep, group: timing.group(store, rep)}
}

// GetOrCreate returns the value under key. If there is none, one caller among
// all the processes that share the store runs create, and the others wait for
// its result. Each caller gets a copy of its own.
//
// Each tenant has its own value for a key. The store's Invalidate removes those
// of all tenants. create may call [CacheTag].
//
// create runs in a goroutine of its own, and goes on for the others if ctx
// ends. Its error or panic becomes the error of the caller that ran it; one
// waiter then takes over.
func (c *Values[T]) GetOrCreate(ctx context.Context, key string, create func(context.Context) (T, error)) (T, error) {
	stored := key
	if tenant, _ := Identity(ctx); tenant != "" && !c.opts.AcrossTenants {
		stored, create = format.ValueKey(tenant, key), taggedFor(key, create)
	}
	if key == "" || len(stored) > core.MaxKeySize {
		var none T
		return none, invalid("key", fmt.Sprintf("must have 1 to %d bytes", core.MaxKeySize-len(stored)+len(key)))
	}
	return c.get(ctx, stored, create)
}

// taggedFor makes the invalidation of key reach what create returns.
func taggedFor[T any](key string, create func(context.Context) (T, error)) func(context.Context) (T, error) {
	return func(ctx context.Context) (T, error) {
		CacheTag(ctx, format.ValueTag(key))
		return create(ctx)
	}
}

func (c *Values[T]) get(ctx context.Context, key string, create func(context.Context) (T, error)) (T, error) {
	found := c.group.Peek(ctx, key, nil)
	if found.State == core.Hit || found.State == core.Stale && !isGinContext(ctx) {
		// A value that does not decode, as after a change of T, is replaced.
		if value, err := c.decode(found.Value); err == nil {
			c.noteStored(ctx, key, found.State, create)
			return value, nil
		}
	}

	turn := singleflight.Turn{Refresh: found.State != core.Miss, Fallback: (found.Kept || found.State == core.Stale) && c.opts.StaleIfError > 0}
	value, outcome, err := c.await(ctx, key, &turn, create)
	if err != nil && ctx.Err() == nil && turn.Fallback {
		// Read it again, since it may have run out or been purged meanwhile.
		if kept := c.group.Peek(ctx, key, nil); kept.Kept || kept.State != core.Miss {
			if copied, decodeErr := c.decode(kept.Value); decodeErr == nil {
				value, outcome, err = copied, CacheStaleIfError, nil
			}
		}
	}
	c.report(ctx, key, outcome)
	return value, err
}

// noteStored reports a value from the store, and has a stale one rebuilt.
func (c *Values[T]) noteStored(ctx context.Context, key string, state core.EntryState, create func(context.Context) (T, error)) {
	if state == core.Hit {
		c.report(ctx, key, CacheHit)
		return
	}
	c.report(ctx, key, CacheStale)
	if run := c.group.Refresh(key); run != nil {
		ctx := withoutMeter(detach(ctx))
		go run(ctx, func(claim *singleflight.Claim) {
			c.load(ctx, key, claim, create, func(_ T, err error) { c.report(ctx, key, refreshOutcome(err == nil)) })
		})
	}
}

func (c *Values[T]) await(ctx context.Context, key string, turn *singleflight.Turn, create func(context.Context) (T, error)) (value T, outcome string, err error) {
	data, claim, err := c.group.Await(ctx, key, turn)
	if err != nil {
		return value, CacheBusy, err
	}
	if claim == nil {
		if value, err = c.decode(data); err != nil && !turn.Refresh {
			turn.Refresh = true
			return c.await(ctx, key, turn, create)
		}
		return value, CacheCollapsed, err
	}

	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go c.load(detach(ctx), key, claim, create, func(value T, err error) { done <- result{value, err} })
	select {
	case <-ctx.Done():
		return value, CacheBusy, ctx.Err()
	case r := <-done:
		if r.err != nil {
			return value, CacheFailed, r.err
		}
		return r.value, CacheMiss, nil
	}
}

// load runs create under claim, and calls done however that ends.
func (c *Values[T]) load(ctx context.Context, key string, claim *singleflight.Claim, create func(context.Context) (T, error), done func(T, error)) {
	ctx, tags := withTagSet(ctx, c.opts.Tags)
	ctx, cancel := context.WithTimeout(ctx, c.loadTimeout)
	defer cancel()
	context.AfterFunc(ctx, claim.Fail) // even if create ignores its context

	var value T
	err := errors.New("penstock: the loader ended its goroutine")
	defer func() {
		if cause := recover(); cause != nil {
			logPanic(ctx, c.opts.Logger, key, cause)
			err = fmt.Errorf("penstock: the loader panicked: %v", cause)
		}
		claim.Fail()
		done(value, err)
	}()
	if value, err = create(ctx); err == nil {
		err = c.fill(claim, value, tags)
	}
}

func (c *Values[T]) fill(claim *singleflight.Claim, value T, set *tagSet) error {
	tags, err := set.list()
	if err != nil {
		return err
	}
	data, err := c.opts.Marshal(value)
	if err != nil {
		return fmt.Errorf("penstock: encode the value: %w", err)
	}
	claim.Fill(core.Item{
		Value: data, Tags: tags,
		TTL:   max(jittered(c.opts.TTL, c.opts.Jitter), time.Millisecond),
		Stale: c.opts.StaleWhileRevalidate,
		Keep:  max(c.opts.StaleIfError-c.opts.StaleWhileRevalidate, 0),
	})
	return nil
}

func (c *Values[T]) decode(data []byte) (value T, err error) {
	// Waiters share data, and a decoder may keep parts of what it is given.
	if err := c.opts.Unmarshal(slices.Clone(data), &value); err != nil {
		return value, fmt.Errorf("penstock: decode the cached value: %w", err)
	}
	return value, nil
}

func (c *Values[T]) report(ctx context.Context, key, outcome string) {
	c.reporter.report(ctx, Event{Middleware: KindCache, Outcome: outcome, Key: key})
}
