package policy

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// leaveTimeout bounds the removal of a ticket, which otherwise lapses.
const leaveTimeout = time.Second

// A waitingCheck is what a [Turn] runs.
type waitingCheck interface {
	Keys() [][]byte

	// refresh takes in what has changed in the catalog.
	refresh() error

	// try makes the decision, or stores the ticket of w and returns the key to wait for.
	try(tx backend.Tx, w *limit.Waiter) (awaited []byte, err error)

	// leave removes the ticket of w.
	leave(tx backend.Tx, w *limit.Waiter) error
}

// A Turn is a check that waits for room. Use [Turn.Await], or else call [Turn.Update]
// until it no longer parks, and [Turn.Leave] to give up before that.
//
// The order of waiters is stored with the counters, where every node sees it. Of
// those that wait for one counter on this node only the first parks on its key, so
// a write wakes one waiter on each node however long the line is.
type Turn struct {
	check     waitingCheck
	wait      time.Duration
	lines     *lines
	namespace string
	space     backend.Namespace
	db        int
	run       turnRun

	line  lineID        // in which it stands on this node
	woken chan struct{} // says that it has come to the front there, or may be late
}

// A turnRun is what the latest run has left.
type turnRun struct {
	limit.Waiter
	now     int64
	awaited []byte // nil unless it has to wait
	stands  bool   // its ticket may be stored
}

func (s *Service) newTurn(check waitingCheck, wait time.Duration, namespace string, space backend.Namespace, db int) *Turn {
	return &Turn{check: check, wait: wait, lines: &s.lines, namespace: namespace, space: space, db: db, woken: make(chan struct{}, 1)}
}

// Run implements [backend.Op].
func (t *Turn) Run(tx backend.Tx) (err error) {
	r, before := &t.run, t.run
	backend.OnDiscard(tx, func() { *r = before })
	if r.now = tx.Now(); r.Deadline == 0 && !t.lines.full() {
		r.Deadline = r.now + timing.Millis(t.wait)
	}
	if r.awaited, err = t.check.try(tx, &r.Waiter); err != nil {
		return err
	}
	if r.stands = r.awaited != nil; r.stands {
		tx.Park(r.awaited, r.Wake)
	}
	return nil
}

// Update is [backend.Namespace.Update] for an op that calls [Turn.Run]. Once it has
// begun, ctx does not end it, so nothing is charged without the caller learning of it.
func (t *Turn) Update(ctx context.Context, op backend.Op) (receipt backend.Receipt, err error) {
	defer func() {
		if receipt.Parked == nil {
			t.Leave()
		}
	}()
	if err := ctx.Err(); err != nil {
		return receipt, err
	}
	if err := t.check.refresh(); err != nil {
		return receipt, err
	}
	receipt, err = t.space.Update(context.WithoutCancel(ctx), t.db, t.check.Keys(), op)
	if err != nil {
		t.run.stands = t.run.Ticket != 0 // the run that removed it may not have been stored
	}
	if receipt.Parked != nil && !t.lines.enter(t, lineID{t.namespace, t.db, string(t.run.awaited)}) {
		ended, end := context.WithCancel(ctx)
		end()
		_ = receipt.Parked.Wait(ended) // lets the back end forget it
		receipt.Parked = follower{t.woken, time.Duration(t.run.Renew-t.run.now) * time.Millisecond}
	}
	return receipt, err
}

// Await takes the check to its end, like [backend.Run]. It waits no longer than ctx allows.
func (t *Turn) Await(ctx context.Context) error {
	defer t.Leave()
	t.wait = timing.Within(ctx, t.wait)
	for {
		receipt, err := t.Update(ctx, t)
		switch {
		case receipt.Parked != nil:
			if err := receipt.Parked.Wait(ctx); err != nil {
				return err
			}
		case err != nil || receipt.Position == 0:
			return err
		default:
			return t.space.Sync(context.WithoutCancel(ctx), receipt.Position)
		}
	}
}

// Leave gives up the turn's place, if it has one.
func (t *Turn) Leave() {
	if t.lines.leave(t); !t.run.stands {
		return
	}
	t.run.stands = false
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_, _ = t.space.Update(ctx, t.db, t.check.Keys(), backend.OpFunc(func(tx backend.Tx) error { return t.check.leave(tx, &t.run.Waiter) }))
}

func (t *Turn) wake() {
	select {
	case t.woken <- struct{}{}:
	default:
	}
}

// A follower waits behind another turn of this node. It meets [backend.Waiter].
type follower struct {
	woken <-chan struct{}
	renew time.Duration
}

func (f follower) Wait(ctx context.Context) error {
	select {
	case <-f.woken:
	case <-time.After(f.renew):
	case <-ctx.Done():
	}
	return ctx.Err()
}
