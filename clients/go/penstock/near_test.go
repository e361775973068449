package penstock_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A nearRig is a server in real time, a client that holds copies, and one that changes them.
type nearRig struct {
	*testing.T
	node           *node.Node
	addr           string
	relay          *testkit.Relay // of the holder
	holder, writer *penstock.Client
	reads          int64
}

var (
	peek    = core.Lookup{Peek: true}
	oldItem = core.Item{Value: []byte("old"), TTL: time.Hour, Tags: []string{"t"}}
)

func newNearRig(t *testing.T) *nearRig {
	t.Parallel()
	n, err := node.Open(node.Config{})
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	r := &nearRig{T: t, node: n, addr: serve(t, n, nil)}
	r.relay = testkit.NewRelay(t, r.addr)
	r.holder, r.writer = dial(t, r.relay.Addr), dial(t, r.addr)
	return r
}

func (r *nearRig) get(key string) core.Entry {
	entry, err := r.holder.Get(r.Context(), key, peek)
	must(r.T, err)
	r.reads++
	return entry
}

// lend stores item, and returns once the holder serves it by itself.
func (r *nearRig) lend(key string, item core.Item) {
	must(r.T, r.writer.Put(r.Context(), key, item))
	testkit.Eventually(r.T, "a loan", func() bool {
		got := r.get(key).Value
		if string(got) != string(item.Value) {
			r.Fatalf("got %.20q, want %.20q", got, item.Value)
		}
		clear(got) // which must not reach the copy
		return r.holder.Serves(key)
	})
	r.reads++
}

func (r *nearRig) do(commands string) {
	conn := &resptest.Client{Addr: r.addr, Timeout: testkit.Timeout}
	defer conn.Close()
	for command := range strings.SplitSeq(commands, "; ") {
		if answer, err := conn.Do(strings.Fields(command)...); err != nil || answer[0] == '-' {
			r.Fatalf("%s: %s, %v", command, answer, err)
		}
	}
}

func TestEveryChangeOutwaitsAHolderThatIsCutOff(t *testing.T) {
	changes := map[string]func(*nearRig){
		"the client": func(r *nearRig) { must(r.T, r.writer.Invalidate(r.Context(), nil, []string{"t"})) },
		"the engine behind REST": func(r *nearRig) {
			store, err := engine.Open("", node.Use(r.node))
			must(r.T, err)
			must(r.T, store.Invalidate(r.Context(), []string{"k"}, nil))
		},
		"a refresh": func(r *nearRig) {
			entry, err := r.writer.Get(r.Context(), "k", core.Lookup{Refresh: true})
			must(r.T, err)
			must(r.T, r.writer.Fill(r.Context(), "k", entry.Token, core.Item{Value: []byte("new"), TTL: time.Hour}))
		},
	}
	for _, commands := range []string{
		"INVALIDATE KEY k", "INVALIDATE TAG t", "FILLPUT k new 60000", "SET k new", "APPEND k er", "GETDEL k", "DEL k", "UNLINK k",
		"RENAME k other", "SET other new; RENAME other k", "MOVE k 1", "SELECT 1; SET k new; COPY k k DB 0 REPLACE",
		"PEXPIRE k 1", "EXPIRE k 0", "FLUSHDB", "FLUSHALL", "SET penstock:limit:x 1; FLUSHDB",
		"MULTI; DEL k; EXEC", "EVAL redis.call('DEL','k') 0",
	} {
		changes[commands] = func(r *nearRig) { r.do(commands) }
	}
	// The first to make the change does not wait, and the second only sees it.
	for first, second := range map[string]string{"DEL k": "DEL k", "INVALIDATE TAG t": "INVALIDATE TAG t", "SET k new": "GET k"} {
		changes[second+" after "+first] = func(r *nearRig) {
			r.do("CLIENT DEFER; " + first)
			r.do(second)
		}
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			r := newNearRig(t)
			r.lend("k", oldItem)
			r.relay.Stall()
			change(r)
			if r.holder.Serves("k") {
				t.Error("the old value is still served")
			}
			r.relay.Restore()

			// Nor does the next lease bring it back.
			r.lend("another", oldItem)
			if string(r.get("k").Value) == "old" {
				t.Error("the old value is back")
			}
		})
	}
}

func TestARecallDropsOnlyWhatHasChanged(t *testing.T) {
	r := newNearRig(t)
	r.lend("same", core.Item{Value: make([]byte, 100_000), TTL: time.Hour})
	testkit.Eventually(t, "a write to return while its holder's lease goes on", func() bool {
		r.get("same")
		r.lend("k", oldItem)
		must(t, r.holder.Invalidate(t.Context(), []string{"k"}, nil))
		if r.get("k").State != core.Miss {
			t.Fatal("the old value is still served")
		}
		return r.holder.Serves("same")
	})
}

func TestASilentHolderDelaysNothingElse(t *testing.T) {
	r := newNearRig(t)
	round := 0
	testkit.Eventually(t, "other calls to overtake an invalidation that waits", func() bool {
		round++
		key := strconv.Itoa(round)
		r.relay.Restore()
		r.lend(key, oldItem)
		r.relay.Stall()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		waits := r.writer.Invalidate(ctx, []string{key}, nil) != nil
		must(t, r.writer.Invalidate(t.Context(), []string{"unheld"}, []string{"unheld"})) // on the same connection
		return waits && r.holder.Serves(key)
	})
}

func TestACopyIsNotServedPastItsFreshness(t *testing.T) {
	r := newNearRig(t)
	plain := dial(t, r.addr, penstock.WithNearCache(0))
	for key, stale := range map[string]time.Duration{"expires": 0, "turns stale": time.Hour} {
		must(t, r.writer.Put(t.Context(), key, core.Item{Value: []byte("v"), TTL: 150 * time.Millisecond, Stale: stale}))
		testkit.Eventually(t, "the entry to age", func() bool {
			truth, err := plain.Get(t.Context(), key, peek)
			must(t, err)
			if truth.State != core.Hit && r.get(key).State == core.Hit {
				t.Fatalf("an entry that %s is still fresh in the near cache", key)
			}
			return r.get(key).State != core.Hit
		})
	}
}

func TestTheServerCountsHitsThatItNeverSaw(t *testing.T) {
	r := newNearRig(t)
	r.lend("k", oldItem)
	for range 1000 {
		r.get("k")
	}
	testkit.Eventually(t, "each hit to be counted once", func() bool { return r.node.Stats.Totals().Events[stats.CacheHit] == r.reads })
}

func TestMoreRecallsThanFitEndAllLoans(t *testing.T) {
	r := newNearRig(t)
	key := func(i int) string { return strconv.Itoa(i) + strings.Repeat("k", 60_000) }
	for i := range 6 {
		r.lend(key(i), oldItem)
	}
	must(t, r.writer.Invalidate(t.Context(), nil, []string{"t"}))
	r.lend("another", oldItem)
	for i := range 6 {
		if r.get(key(i)).State != core.Miss {
			t.Errorf("entry %d is still served", i)
		}
	}
}
