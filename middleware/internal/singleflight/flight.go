// Package singleflight merges the concurrent cache misses of one process on one key
// (singleflight). Of those who miss the same key, one leads: it waits on the
// store or rebuilds the value, while the others wait for it in memory.
package singleflight

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// ErrBusy means that the wait for another caller's load ran out.
var ErrBusy = errors.New("penstock: another caller is still loading the value")

// Options configure a [Group]. Every field must be set.
type Options struct {
	Lock    time.Duration // how long a claim outlives a process that died
	Wait    time.Duration // how long a caller waits for another's load
	Timeout time.Duration // for one call to the store

	// Report is told of each call to the store that failed.
	Report func(ctx context.Context, key string, err error)
}

// A Group coordinates the loads of one process. It is safe for concurrent use.
type Group struct {
	store core.Cache
	opts  Options

	backlog backlog

	mu         sync.Mutex // guards the fields below, and flight.followers
	flights    map[string]*flight
	refreshing map[string]struct{}
	clock      uint64 // orders the arrival of callers against the start of loads
}

// A flight is the time for which one caller leads a key.
type flight struct {
	done      chan struct{}
	followers int
	relieved  atomic.Bool // a follower has taken over from a failed load
	outcome               // final once done is closed
}

// An outcome is what a leader leaves to its followers.
type outcome struct {
	value  []byte
	asOf   uint64 // value is good for callers that had arrived by then; zero for none
	loaded uint64 // when the load of value began; zero if it was only read
	failed bool   // the load failed
}

// serves reports whether the caller may take the value.
func (o *outcome) serves(turn *Turn) bool {
	if turn.Refresh {
		return turn.arrived <= o.loaded
	}
	return turn.arrived <= o.asOf
}

// NewGroup returns a group over store.
func NewGroup(store core.Cache, opts Options) *Group {
	return &Group{
		store:      store,
		opts:       opts,
		backlog:    backlog{retries: retry.Of(store)},
		flights:    make(map[string]*flight),
		refreshing: make(map[string]struct{}),
	}
}

// Peek reads key without claiming or waiting. A store that fails is a miss.
// Known is as in [core.Lookup], and may be nil.
func (g *Group) Peek(ctx context.Context, key string, known []byte) core.Entry {
	entry, err := g.get(ctx, key, core.Lookup{Peek: true, Known: known})
	if err != nil {
		return core.Entry{State: core.Miss}
	}
	return entry
}

// A Turn is one caller's place in line. A caller that goes on to another key
// keeps its turn, and with it its deadline. The zero value is a new arrival.
type Turn struct {
	// Refresh asks for a load even if the store has a value.
	Refresh bool

	// Fallback says that the caller has an outdated copy to use, so it stops
	// waiting once a load has failed and another caller has taken over.
	Fallback bool

	arrived  uint64
	deadline time.Time
}

// Await returns the value of key once there is one, or else the claim to load
// it. It fails with [ErrBusy] or with the error of ctx. Callers that waited
// together get the same bytes and must not change them.
func (g *Group) Await(ctx context.Context, key string, turn *Turn) ([]byte, *Claim, error) {
	if turn.deadline.IsZero() {
		turn.deadline = time.Now().Add(g.opts.Wait)
	}
	timer := time.NewTimer(time.Until(turn.deadline))
	defer timer.Stop()

	for {
		f, leads := g.join(key, turn)
		if leads {
			return g.lead(ctx, key, f, turn)
		}
		select {
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-timer.C:
			return nil, nil, ErrBusy
		case <-f.done:
		}
		if f.serves(turn) {
			return f.value, nil, nil
		}
		if f.failed && f.relieved.Swap(true) && turn.Fallback {
			return nil, nil, ErrBusy
		}
	}
}

func (g *Group) join(key string, turn *Turn) (f *flight, leads bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if turn.arrived == 0 {
		g.clock++
		turn.arrived = g.clock
	}
	if f := g.flights[key]; f != nil {
		f.followers++
		return f, false
	}
	f = &flight{done: make(chan struct{})}
	g.flights[key] = f
	return f, true
}

// waitStep is the longest single wait on the store. A store that accepts calls
// and never answers is then noticed long before the caller's deadline.
const waitStep = 2 * time.Second

// lead deals with the store on behalf of everyone in f.
func (g *Group) lead(ctx context.Context, key string, f *flight, turn *Turn) ([]byte, *Claim, error) {
	lookup := core.Lookup{Fill: g.opts.Lock, Refresh: turn.Refresh}
	for {
		asOf := g.now()
		entry, err := g.get(ctx, key, lookup)
		switch {
		case ctx.Err() != nil:
			g.giveBack(ctx, key, entry.Token)
			g.end(key, f, outcome{})
			return nil, nil, ctx.Err()
		case err != nil:
			return nil, g.claim(ctx, key, core.Entry{}, f), nil
		case entry.State == core.Fill:
			return nil, g.claim(ctx, key, entry, f), nil
		case entry.State != core.Busy:
			// A claim on a stale value is left to the next reader's refresh.
			g.giveBack(ctx, key, entry.Token)
			g.share(ctx, key, f, outcome{value: entry.Value, asOf: asOf})
			return entry.Value, nil, nil
		}
		lookup.Wait = min(time.Until(turn.deadline), waitStep)
		if lookup.Wait <= 0 {
			g.end(key, f, outcome{})
			return nil, nil, ErrBusy
		}
	}
}

// share ends f with a value that the store held at some time after result.asOf.
// That is not yet good for later arrivals:
//
//  1. The store accepts the leader's fill; its reply is on the way.
//  2. Someone invalidates the key.
//  3. A new caller misses, and joins the flight.
//
// So the flight is closed to newcomers, and the key read once more for all.
func (g *Group) share(ctx context.Context, key string, f *flight, result outcome) {
	f.outcome = result
	if followers, closedAt := g.shut(key, f); followers > 0 && closedAt > f.asOf {
		entry := g.Peek(ctx, key, nil)
		if entry.State != core.Miss {
			f.value, f.asOf = entry.Value, closedAt
		}
	}
	close(f.done)
}

func (g *Group) end(key string, f *flight, result outcome) {
	f.outcome = result
	g.shut(key, f)
	close(f.done)
}

// shut closes f to newcomers.
func (g *Group) shut(key string, f *flight) (followers int, at uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.flights, key)
	return f.followers, g.clock
}

func (g *Group) now() uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.clock
}

// Refresh returns a function that claims the stale value of key and hands the
// claim to load, unless some process has it already. It returns nil while an
// earlier one for the key has not returned, so that a crowd of readers asks
// the store once. The function must be called.
func (g *Group) Refresh(key string) func(ctx context.Context, load func(*Claim)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, busy := g.refreshing[key]; busy {
		return nil
	}
	g.refreshing[key] = struct{}{}

	return func(ctx context.Context, load func(*Claim)) {
		defer func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			delete(g.refreshing, key)
		}()
		entry, err := g.get(ctx, key, core.Lookup{Fill: g.opts.Lock})
		if err == nil && entry.Token != 0 {
			claim := g.claim(ctx, key, entry, nil)
			defer claim.Fail()
			load(claim)
		}
	}
}

func (g *Group) get(ctx context.Context, key string, lookup core.Lookup) (core.Entry, error) {
	var timed context.Context
	if lookup.Wait == 0 {
		// It ignores cancellation, or a claim could be granted and never heard of.
		brief := timing.Bound(ctx, g.opts.Timeout)
		defer brief.Release()
		timed = brief
	} else {
		long, cancel := context.WithTimeout(ctx, lookup.Wait+g.opts.Timeout)
		defer cancel()
		timed = long
	}
	entry, err := g.store.Get(timed, key, lookup)
	if err != nil && (lookup.Wait == 0 || ctx.Err() == nil) {
		g.opts.Report(ctx, key, err)
	}
	return entry, err
}

// write makes a call to the store that must happen even if the caller is gone.
func (g *Group) write(ctx context.Context, key string, call func(context.Context) error) error {
	timed, cancel := context.WithTimeout(context.WithoutCancel(ctx), g.opts.Timeout)
	defer cancel()
	err := call(timed)
	if err != nil && !errors.Is(err, core.ErrNotOwner) {
		g.opts.Report(ctx, key, err)
	}
	return err
}

// giveBack abandons the claim, if there is one. Should that fail, it expires.
func (g *Group) giveBack(ctx context.Context, key string, token core.Token) {
	if token != 0 {
		_ = g.write(ctx, key, func(ctx context.Context) error { return g.store.AbandonFill(ctx, key, token) })
	}
}
