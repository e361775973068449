package penstock

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/base/retry"
)

var _ core.Cache = (*Client)(nil)

// Get implements [core.Cache]. A hot entry comes from the near cache; see
// [WithNearCache]. A claim whose reply was lost is not used, and expires after Fill.
func (c *Client) Get(ctx context.Context, key string, lookup core.Lookup) (core.Entry, error) {
	if !lookup.Refresh && ctx.Err() == nil && isSpan(lookup.Fill) && isSpan(lookup.Wait) {
		if value, ok := c.near.serve(key); ok {
			return core.Entry{State: core.Hit, Value: inflight.Copy(key, value, lookup.Known)}, nil
		}
	}
	cmd, read := c.getCommand(key, lookup)
	if !lookup.Peek || lookup.Refresh || lookup.Wait != 0 || cmd.err != nil {
		return read(c.await(ctx, cmd, lookup.Wait, func(r reply) bool { return r.is("BUSY") }))
	}
	if !cmd.largeReply {
		if r, large, err := c.ifSmall(ctx, cmd); !large {
			return read(r, err)
		}
	}
	return c.peeks.read(ctx, key, lookup.Known, func() (core.Entry, error) {
		cmd, read := c.getCommand(key, core.Lookup{Fill: lookup.Fill, Peek: true})
		return read(c.do(context.WithoutCancel(ctx), cmd.mayBeLarge())) // others may be waiting for it
	})
}

// getCommand returns a FILLGET, and what reads its reply and tells the near cache.
func (c *Client) getCommand(key string, lookup core.Lookup) (*command, func(reply, error) (core.Entry, error)) {
	had := c.near.begin(key)
	cmd := keyCommand(repeatable, "FILLGET", key).millis("fill", cmp.Or(lookup.Fill, core.DefaultFill)).
		add("WITHKEPT").flag("PEEK", lookup.Peek).flag("REFRESH", lookup.Refresh).add("COPY").int(had.version).int(had.holder)
	cmd.sizable, cmd.largeReply = true, len(lookup.Known) > maxShared && had.version == 0
	return cmd, func(r reply, err error) (core.Entry, error) {
		switch {
		case err != nil:
			return core.Entry{}, err
		case r.is("HIT"):
			return c.readHit(r, had, lookup.Known)
		}
		c.near.forget(had)
		return readEntry(r)
	}
}

func (c *Client) readHit(r reply, had nearRead, known []byte) (core.Entry, error) {
	f := r.fields()
	_, value, version, lent := f.bytes(), f.bytes(), f.int(), f.millis()
	if err := f.end(); err != nil {
		return core.Entry{}, err
	}
	current := value == nil
	if current {
		value = had.value
	}
	if c.near.keep(had, value, version, lent) {
		value = inflight.Copy(had.key, value, known)
	}
	if lends := !r.items[3].isNull(); lends && current {
		c.watcher.missed()
	}
	return core.Entry{State: core.Hit, Value: value}, nil
}

func readEntry(r reply) (core.Entry, error) {
	f := r.fields()
	var entry core.Entry
	switch word := f.text(); word {
	case "STALE":
		entry = core.Entry{State: core.Stale, Value: f.bytes(), Token: core.Token(f.int())}
	case "FILL", "BUSY", "MISS":
		entry = core.Entry{State: core.EntryState(strings.ToLower(word)), Token: core.Token(f.int()), Value: f.bytes()}
		entry.Kept = entry.Value != nil
	default:
		return entry, unexpected(fmt.Errorf("state %q", word))
	}
	return entry, f.end()
}

// Fill implements [core.Cache].
func (c *Client) Fill(ctx context.Context, key string, token core.Token, item core.Item) error {
	cmd := itemCommand(repeatable, "FILLSET", key, item).token(token)
	return c.confirm(ctx, itemOptions(cmd, item), core.ErrNotOwner)
}

// Put stores an item without a claim, and discards a fill in flight.
func (c *Client) Put(ctx context.Context, key string, item core.Item) error {
	// A repeat could undo an invalidation that came after the first run.
	_, err := c.do(ctx, itemOptions(itemCommand(onlyOnce, "FILLPUT", key, item), item))
	return err
}

func itemCommand(resend resend, name, key string, item core.Item) *command {
	return keyCommand(resend, name, key).payload("value", item.Value, core.MaxValueSize).millis("ttl", item.TTL)
}

func itemOptions(cmd *command, item core.Item) *command {
	return cmd.millisOption("SWR", "stale", item.Stale).millisOption("KEEP", "keep", item.Keep).each("TAG", "tag", item.Tags)
}

func (c *command) each(word, field string, names []string) *command {
	for _, name := range names {
		c.add(word).sized(field, name, core.MaxKeySize)
	}
	return c
}

// RenewFill implements [core.Cache].
func (c *Client) RenewFill(ctx context.Context, key string, token core.Token, d time.Duration) error {
	return c.confirm(ctx, keyCommand(repeatable, "FILLRENEW", key).token(token).millis("fill", d), core.ErrNotOwner)
}

// AbandonFill implements [core.Cache].
func (c *Client) AbandonFill(ctx context.Context, key string, token core.Token) error {
	return c.giveUp(ctx, keyCommand(repeatable, "FILLABANDON", key).token(token))
}

// Invalidate implements [core.Cache].
func (c *Client) Invalidate(ctx context.Context, keys, tags []string) error {
	if len(keys)+len(tags) == 0 {
		return nil
	}
	retry.NoteInvalidation(ctx, c, keys, tags)
	_, err := c.do(ctx, newCommand(repeatable, "INVALIDATE").each("KEY", "key", keys).each("TAG", "tag", tags))
	return err
}
