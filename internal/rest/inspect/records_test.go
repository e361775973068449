package inspect

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var (
	tenants = []string{"", "a", "a:b", "a1", "ab"}
	callers = []string{"", "ann", "anna", "bob"}
	states  = []core.ClaimState{core.Pending, core.Unknown, core.Completed}
)

// A model has the state of each record by its key.
type model map[string]core.ClaimState

func open(t *testing.T, cfg node.Config) *node.Node {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	n := testkit.Must(node.Open(cfg))
	t.Cleanup(func() { testkit.NoError(t, n.Close()) })
	return n
}

func onValkey(v *testkit.Valkey) node.Config {
	return node.Config{Connect: valkeystore.At(v.URL + "?timeout=30s")}
}

// write leaves records in every state and with several retentions, and some keys that were freed.
func write(t *testing.T, n *node.Node) model {
	e, ctx, random, m := testkit.Must(engine.Open("", node.Use(n))), t.Context(), rand.New(rand.NewPCG(1, 2)), model{}
	keys := []string{"k1", "order:k1", "\xff"}
	for _, tenant := range tenants {
		for _, caller := range callers {
			for i := range 12 {
				keys = append(keys, format.IdempotencyKey(tenant, caller, fmt.Sprint("k", i)))
			}
		}
	}
	for _, key := range keys {
		request := core.Request{Fingerprint: "f", Lock: time.Hour, Retention: time.Hour << random.IntN(6)}
		token := testkit.Must(e.Begin(ctx, key, request)).Token
		switch m[key] = states[min(random.IntN(5), 2)]; {
		case random.IntN(10) == 0:
			testkit.NoError(t, e.Abort(ctx, key, token))
			delete(m, key)
		case m[key] == core.Unknown:
			testkit.NoError(t, e.Abandon(ctx, key, token))
		case m[key] == core.Completed:
			testkit.NoError(t, e.Complete(ctx, key, token, []byte("paid")))
		}
	}
	testkit.Must(e.Namespace("other").Begin(ctx, format.IdempotencyKey("a", "ann", "elsewhere"), core.Request{Fingerprint: "f"}))
	return m
}

// unwalkable is a namespace that only its index can search.
type unwalkable struct{ backend.Namespace }

func (unwalkable) Each(context.Context, int, func([]byte, backend.Value) bool) error {
	panic("the search walks the store")
}

func (m model) check(t *testing.T, n *node.Node) {
	t.Helper()
	reader := Reader{unwalkable{n.Backend.Namespace(backend.DefaultNamespace)}}
	for _, f := range []RecordFilter{
		{}, {State: core.Unknown}, {State: core.Pending, Tenant: "a"}, {State: core.Completed, Key: "k2"},
		{Key: "k1"}, {Key: "order:k1"}, {Key: format.IdempotencyKey("ab", "bob", "k3")}, {Key: "k1", Tenant: "a:b"}, {Key: "k"},
		{Tenant: "a"}, {Tenant: "a", Caller: "ann"}, {Caller: "ann"}, {Caller: "bob", Key: "k10"}, {Caller: "nobody"},
	} {
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(key string) bool {
			s := scopeOf(key)
			differs := func(filter string, values ...string) bool { return filter != "" && !slices.Contains(values, filter) }
			return differs(f.Key, key, s.ClientKey) || differs(f.Tenant, s.Tenant) || differs(f.Caller, s.Caller) ||
				differs(string(f.State), string(m[key]))
		})
		var got []string
		for page, more := (Page{Size: 17}), true; more; more = page.After != "" {
			found, next, err := reader.Records(t.Context(), f, page)
			testkit.NoError(t, err)
			for _, record := range found {
				got = append(got, record.Key)
			}
			page.After = next
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v found\n%q, want\n%q", f, got, want)
		}
	}
}

func TestSearchesOfTheEmbeddedStore(t *testing.T) {
	t.Parallel()
	n := open(t, node.Config{Dir: t.TempDir(), Relaxed: true})
	write(t, n).check(t, n)
}

func TestSearchesOfACluster(t *testing.T) {
	t.Parallel()
	cfg := onValkey(testkit.StartValkeyCluster(t, 3)[0])
	reader := open(t, cfg)
	write(t, open(t, cfg)).check(t, reader)
}

func TestSearchesOfValkeyScanNothing(t *testing.T) {
	t.Parallel()
	v := testkit.StartValkey(t)
	writer, reader := open(t, onValkey(v)), open(t, onValkey(v))
	m := write(t, writer)
	for _, n := range []*node.Node{writer, reader} {
		testkit.Must(n.Backend.UnknownOutcomes(t.Context())) // which waits for the walk at the start
	}
	v.Do("CONFIG", "RESETSTAT")
	m.check(t, reader)
	if commands := v.Do("INFO", "commandstats"); strings.Contains(commands, "cmdstat_scan") {
		t.Errorf("the searches ran\n%s", commands)
	}

	running := 1 // in the other namespace
	for _, state := range m {
		if state != core.Completed {
			running++
		}
	}
	testkit.Eventually(t, "finished records to leave the open ones", func() bool {
		return strings.TrimSpace(v.Do("HLEN", "penstock:$index:open")) == fmt.Sprint(running)
	})

	// This is how a release without an index leaves the store.
	v.Do(append([]string{"DEL"}, strings.Fields(v.Do("KEYS", "penstock:$index:*"))...)...)
	v.Do("CONFIG", "SET", "maxmemory", "1")
	t.Run("while Valkey has no room for the index", func(t *testing.T) { m.check(t, open(t, onValkey(v))) })
	v.Do("CONFIG", "SET", "maxmemory", "0")
	t.Run("once a node has started", func(t *testing.T) {
		testkit.Must(open(t, onValkey(v)).Backend.UnknownOutcomes(t.Context()))
		m.check(t, reader)
	})
}

func (u unwalkable) FindRecords(ctx context.Context, db int, q backend.RecordQuery) ([]string, error) {
	return u.Namespace.FindRecords(ctx, db, q)
}
