package singleflight

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/hold"
)

// A Claim is the duty to load a value. It is renewed until the first call of
// [Claim.Fill], [Claim.Fail] or [Claim.Release] ends it; later calls do nothing.
//
// When the store cannot be reached, a claim holds within its process only.
type Claim struct {
	// Previous is the outdated copy that the store still has, or nil.
	Previous []byte

	group   *Group
	ctx     context.Context // for its values
	key     string
	token   core.Token // zero if the store gave none
	flight  *flight    // nil for a refresh, which nobody waits for
	started uint64
	renewal hold.Renewal // whoever stops it first ends the claim
}

func (g *Group) claim(ctx context.Context, key string, entry core.Entry, f *flight) *Claim {
	c := &Claim{Previous: entry.Value, group: g, ctx: ctx, key: key, token: entry.Token, flight: f, started: g.now()}
	if c.token != 0 {
		c.renewal.Start(g.opts.Lock, time.Now(), c.renew)
	}
	return c
}

func (c *Claim) renew() hold.Next {
	g := c.group
	err := g.write(c.ctx, c.key, func(ctx context.Context) error {
		return g.store.RenewFill(ctx, c.key, c.token, g.opts.Lock)
	})
	if errors.Is(err, core.ErrNotOwner) && c.renewal.Stop() {
		c.leave(outcome{}) // the fill would be refused, so waiters need not wait for the load
	}
	return hold.OnSchedule
}

func (c *Claim) leave(result outcome) {
	if c.flight != nil {
		c.group.end(c.key, c.flight, result)
	}
}

// Fill offers item to the store and reports whether it was accepted. Waiters
// get it unless an invalidation or a takeover came first.
func (c *Claim) Fill(item core.Item) (stored bool) {
	if !c.renewal.Stop() {
		return false
	}
	g, err := c.group, core.ErrUnavailable
	if c.token != 0 {
		err = g.write(c.ctx, c.key, func(ctx context.Context) error {
			return g.store.Fill(ctx, c.key, c.token, item)
		})
	}
	loaded := outcome{value: item.Value, asOf: c.started, loaded: c.started}
	switch {
	case err == nil:
		if c.flight != nil {
			g.share(c.ctx, c.key, c.flight, loaded)
		}
	case errors.Is(err, core.ErrNotOwner):
		g.giveBack(c.ctx, c.key, c.token)
		c.leave(outcome{})
	default:
		// With no word from the store, the value is good only for those who
		// asked before the load began: a load of their own would be no newer.
		g.giveBack(c.ctx, c.key, c.token)
		c.leave(loaded)
	}
	return err == nil
}

// Fail says that the load failed. One waiter takes over.
func (c *Claim) Fail() { c.abandon(outcome{failed: true}) }

// Release gives the claim back untried. One waiter takes over.
func (c *Claim) Release() { c.abandon(outcome{}) }

func (c *Claim) abandon(result outcome) {
	if c.renewal.Stop() {
		c.group.giveBack(c.ctx, c.key, c.token)
		c.leave(result)
	}
}
