package gate

import (
	"context"
	"sync"
	"time"
)

// attemptWait bounds how long a refused attempt waits for those in flight.
const attemptWait = 2 * time.Second

// Attempts tracks, in this process, each address's charges that an answer may yet
// take back. Without it, logins that succeed at the same time would crowd each other out.
type Attempts struct {
	mu     sync.Mutex
	groups map[string]*attemptGroup
}

type attemptGroup struct {
	users    int           // attempts that are open or waiting
	open     int           // being checked or answered
	refunded int           // refunds that no waiter has followed up
	changed  chan struct{} // closed when an attempt ends; nil if nobody waits
}

// An Attempt is one request among them.
type Attempt struct {
	all     *Attempts
	address string
	group   *attemptGroup // nil once it has ended
	until   time.Time
}

// Begin opens an attempt, before its check.
func (all *Attempts) Begin(address string) *Attempt {
	all.mu.Lock()
	defer all.mu.Unlock()
	g := all.groups[address]
	if g == nil {
		if all.groups == nil {
			all.groups = map[string]*attemptGroup{}
		}
		g = new(attemptGroup)
		all.groups[address] = g
	}
	g.users++
	g.open++
	return &Attempt{all, address, g, time.Now().Add(attemptWait)}
}

// Again follows a refusal. It waits for the other attempts, and reports whether
// one was refunded, so that another check may pass. If not, the attempt has ended.
func (a *Attempt) Again(ctx context.Context) bool {
	ctx, cancel := context.WithDeadline(ctx, a.until)
	defer cancel()
	a.all.mu.Lock()
	defer a.all.mu.Unlock()
	g := a.group
	for g.close(); g.refunded == 0 && g.open > 0 && ctx.Err() == nil; {
		if g.changed == nil {
			g.changed = make(chan struct{})
		}
		changed := g.changed
		a.all.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		a.all.mu.Lock()
	}
	if g.refunded == 0 || ctx.Err() != nil {
		a.leave()
		return false
	}
	g.refunded--
	g.open++
	return true
}

// End says whether the attempt's charge was taken back. It does nothing for one
// that is nil or has ended.
func (a *Attempt) End(refunded bool) {
	if a == nil {
		return
	}
	a.all.mu.Lock()
	defer a.all.mu.Unlock()
	if g := a.group; g != nil {
		if refunded {
			g.refunded = min(g.refunded+1, g.users) // no more can be waiting for it
		}
		g.close()
		a.leave()
	}
}

func (g *attemptGroup) close() {
	if g.open--; g.changed != nil && (g.open == 0 || g.refunded > 0) {
		close(g.changed)
		g.changed = nil
	}
}

func (a *Attempt) leave() {
	if a.group.users--; a.group.users == 0 {
		delete(a.all.groups, a.address)
	}
	a.group = nil
}
