package valkeystore

import (
	"context"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

var _ backend.Scripted = (*namespace)(nil)

// nativePrefix is what the names of keys that are no cells start with.
func (n *namespace) nativePrefix() string { return n.base + "native:" }

// Now implements [backend.Scripted].
func (n *namespace) Now() int64 { return n.store.clock.millis() }

// Eval implements [backend.Scripted].
func (n *namespace) Eval(ctx context.Context, source string, keys, args []string, d backend.Durability) ([]string, error) {
	s := n.store
	if s.ctx.Err() != nil {
		return nil, errClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A caller that is interrupted must still learn what its script did.
	ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
	defer cancel()
	known, ok := s.scripts.Load(source)
	if !ok {
		known, _ = s.scripts.LoadOrStore(source, newScript(source))
	}
	calls := []scriptCall{{
		script: known.(*script),
		args:   append([]string{s.bus.wakeChannel, strconv.FormatInt(n.Now(), 10)}, args...),
	}}
	c := &calls[0]
	for _, key := range keys {
		c.keys = append(c.keys, n.nativePrefix()+key)
	}
	s.exchange(ctx, s.topology.primaryOf(s.topology.slotOf(c.keys[0])), calls, d == backend.Synced, false)
	s.insist(ctx, c, d == backend.Synced)
	switch {
	case c.err != nil && strings.HasPrefix(c.err.Error(), "OOM "):
		return nil, errFull
	case c.err != nil:
		return nil, unavailable(c.err)
	case c.unconfirmed:
		return nil, errUnconfirmed
	}
	reply, err := c.reply.AsStrSlice()
	return reply, unavailable(err)
}

// Watch implements [backend.Scripted]. It borrows the waiters of a cell that is
// never read or written.
func (n *namespace) Watch(key string) backend.Watch {
	w := n.store.newWaiter()
	n.store.scheduler.post(eventFunc(func(s *scheduler) { w.join(s.cell([]byte(n.nativePrefix() + key))) }))
	return w
}

// Until implements [backend.Watch].
func (w *waiter) Until(t int64) backend.Waiter {
	w.shorten(t - w.store.clock.millis())
	return w
}

// Close implements [backend.Watch].
func (w *waiter) Close() { w.store.scheduler.post(w) }

// flushNative deletes each queue at once, so that none is left in pieces.
func (n *namespace) flushNative(ctx context.Context) error {
	bySlot := map[uint16][]string{}
	for cursor := uint64(0); ; {
		keys, next, err := n.page(ctx, n.nativePrefix(), cursor)
		if err != nil {
			return err
		}
		for _, key := range keys {
			slot := n.store.topology.slotOf(n.nativePrefix() + string(key))
			bySlot[slot] = append(bySlot[slot], string(key))
		}
		if cursor = next; cursor == 0 {
			break
		}
	}
	const unlink = `for _, key in ipairs(KEYS) do redis.call('UNLINK', key) end return {}`
	for _, keys := range bySlot {
		if _, err := n.Eval(ctx, unlink, keys, nil, backend.Synced); err != nil {
			return err
		}
	}
	return nil
}
