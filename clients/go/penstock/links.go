package penstock

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// links keeps a link to one of the servers, and is the circuit breaker.
//
// After any failure no call is sent until a probe has found a server that
// answers. Calls wait for that within their deadlines, which rides out a
// restart. Once probes have failed for a whole timeout the breaker is open, and
// a call waits only for the first moments of one probe.
type links struct {
	settings
	addrs   []string
	healthy atomic.Pointer[link]
	clock   serverClock

	mu           sync.Mutex
	current      *link // healthy or under suspicion
	next         int   // the address to try first
	latest       *probe
	failingSince time.Time
	closed       bool
}

// A probe is one attempt to reach a server, shared by all who need one.
type probe struct {
	started time.Time
	done    chan struct{}
	ended   time.Time // guarded by the lock of links
	err     error     // set before done is closed
}

const (
	probeGap     = 20 * time.Millisecond
	probeTimeout = 100 * time.Millisecond // with the breaker open
)

func newLinks(addrs []string, s settings) *links { return &links{settings: s, addrs: addrs} }

// get returns a link that was healthy a moment ago.
func (ls *links) get(ctx context.Context) (*link, error) {
	var cause error
	for {
		if l := ls.healthy.Load(); l != nil {
			return l, nil
		}
		p, open := ls.probe()
		var impatient <-chan time.Time
		if open {
			impatient = time.After(time.Until(p.started.Add(probeTimeout)))
		}
		select {
		case <-p.done:
		case <-impatient:
			return nil, errBreakerOpen
		case <-ctx.Done():
			return nil, interrupted(ctx, cause)
		}
		if cause = p.err; cause == nil {
			continue
		}
		if open || errors.Is(cause, core.ErrDenied) || errors.Is(cause, errClosed) {
			return nil, cause
		}
		if err := pause(ctx, cause); err != nil {
			return nil, err
		}
	}
}

// pause waits between two attempts of a call that failed with cause.
func pause(ctx context.Context, cause error) error {
	if !timing.Sleep(ctx, probeGap) {
		return interrupted(ctx, cause)
	}
	return nil
}

// suspect holds calls back until a probe has tried l.
func (ls *links) suspect(l *link) { ls.healthy.CompareAndSwap(l, nil) }

// probe returns the probe under way, one that has just failed, or a new one.
func (ls *links) probe() (p *probe, open bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	now := time.Now()
	p = ls.latest
	running := p != nil && p.ended.IsZero()
	if !running && (p == nil || p.err == nil || now.Sub(p.ended) > 2*ls.timeout) {
		ls.failingSince = now // older failures say nothing about now
	}
	if !running && (p == nil || p.err == nil || now.Sub(p.ended) >= probeGap) {
		p = &probe{started: now, done: make(chan struct{})}
		ls.latest = p
		go ls.run(p, ls.current, ls.next, ls.closed)
	}
	return p, now.Sub(ls.failingSince) > ls.timeout
}

func (ls *links) run(p *probe, l *link, next int, closed bool) {
	err := errClosed
	if !closed {
		l, next, err = ls.find(l, next)
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.closed && err == nil {
		go l.close()
		l, err = nil, errClosed
	}
	ls.current, ls.next = l, next
	ls.healthy.Store(l)
	p.ended, p.err = time.Now(), err
	close(p.done)
}

// vet closes l unless its server answers a ping, which a node that has lost its
// Valkey refuses.
func (ls *links) vet(l *link) error {
	timeout := ls.timeout
	if len(ls.addrs) > 1 {
		timeout /= 3 // leaves the callers time for another address
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_, err := l.shared.start("PING").wait(ctx)
	if err != nil {
		l.close()
	}
	return err
}

// find returns old if it still answers, or else a link to the first address that does.
func (ls *links) find(old *link, next int) (l *link, at int, err error) {
	if old != nil {
		if ls.vet(old) == nil {
			return old, next, nil
		}
		next++
	}
	for i := range ls.addrs {
		at = (next + i) % len(ls.addrs)
		if l, err = openLink(ls.addrs[at], ls.settings); err == nil {
			err = ls.vet(l)
		}
		if err == nil {
			return l, at, nil
		}
		if err = connectError(err); errors.Is(err, core.ErrDenied) {
			break
		}
	}
	return nil, at + 1, err
}

func (ls *links) close() {
	ls.mu.Lock()
	l := ls.current
	ls.current, ls.closed = nil, true
	ls.healthy.Store(nil)
	ls.mu.Unlock()
	if l != nil {
		l.close()
	}
}
