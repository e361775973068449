//go:build unix

package valkeystore

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func open(t *testing.T, url string) *Store {
	t.Helper()
	s, err := Open(url, backend.SharedOptions{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// A batch that asks for its turn on a hot key has not run yet, so it has no age.
func TestAHoldDoesNotMakeItsNeighboursLate(t *testing.T) {
	t.Parallel()
	s := open(t, testkit.StartValkey(t).URL+"?timeout=30s")
	hold := &request{flags: flagHold, items: []item{{name: "hot", expected: noID, flags: flagHold | flagLast}}}
	write := &request{flags: flagWrite, latest: s.clock.millis() + time.Hour.Milliseconds(), items: []item{
		{name: "other", expected: noID, flags: flagWrite | flagLast, content: strings.Repeat("\x04", 2*headerSize)},
	}}
	requests := []*request{hold, write}
	calls := []scriptCall{s.callFor(requests)}
	calls[0].spelledOut = true
	s.exchange(t.Context(), s.topology.primaryOf(0), calls, false, false)
	s.readAnswer(&calls[0], requests)
	if !write.agreed() {
		t.Fatalf("the write has the refusal %d and the error %v", write.refusal, write.err)
	}
}

// During a failover, surveys keep forgetting how many replicas a primary has.
func TestAForgottenReplicaIsStillAwaited(t *testing.T) {
	t.Parallel()
	v := testkit.StartValkey(t)
	replica := v.AddReplica()
	s := open(t, v.URL+"?timeout=30s")
	replica.Pause()
	srv := s.topology.primaryOf(0)
	srv.replicas.Store(ifAny)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	go func() {
		for ctx.Err() == nil {
			srv.replicas.Store(ifAny)
		}
	}()
	calls := []scriptCall{{script: newScript(`return redis.call('INCR', KEYS[1])`), keys: []string{"k"}, spelledOut: true}}
	s.exchange(ctx, srv, calls, true, false)
	if calls[0].err == nil && !calls[0].unconfirmed {
		t.Fatal("a write was acknowledged without its replica")
	}
}

func TestACallerThatLeavesAsItParksLeavesNoWaiter(t *testing.T) {
	t.Parallel()
	s := open(t, testkit.StartValkey(t).URL+"?timeout=30s")
	space, keys := s.Namespace("n"), [][]byte{[]byte("key")}
	ctx, leave := context.WithCancel(t.Context())
	receipt, _ := space.Update(ctx, 0, keys, backend.OpFunc(func(tx backend.Tx) error {
		leave()
		tx.Park(keys[0], tx.Now()+1000)
		return nil
	}))
	if receipt.Parked != nil { // the outcome came first after all
		_ = receipt.Parked.Wait(ctx)
	}
	// This queues behind the first, which has therefore ended when it has.
	if _, err := space.Update(t.Context(), 0, keys, backend.OpFunc(func(backend.Tx) error { return nil })); err != nil {
		t.Fatal(err)
	}

	waiters := make(chan int)
	s.scheduler.post(eventFunc(func(s *scheduler) {
		count := 0
		for _, c := range s.cells {
			count += len(c.waiters)
		}
		waiters <- count
	}))
	if count := <-waiters; count != 0 {
		t.Errorf("%d waiters are left", count)
	}
}
