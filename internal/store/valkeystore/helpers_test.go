package valkeystore_test

import (
	"crypto/rand"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/valkey"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// private returns a URL with keys of its own, and a long timeout for a loaded machine.
func private(v *testkit.Valkey) string { return v.URL + "?timeout=30s&prefix=" + rand.Text() }

// addUser makes the user shop, with the password p@ss and the rule that docs/guides/valkey.md gives.
func addUser(v *testkit.Valkey) {
	v.Do(strings.Fields("ACL SETUSER shop on >p@ss ~penstock:* &penstock:* +@all -@admin -@dangerous +info +role")...)
}

// onBoth runs a test on one primary and on a cluster.
func onBoth(t *testing.T, test func(t *testing.T, v *testkit.Valkey)) {
	t.Parallel()
	t.Run("primary", func(t *testing.T) {
		t.Parallel()
		test(t, testkit.StartValkey(t))
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		test(t, testkit.StartValkeyCluster(t, 3)[0])
	})
}

// A member is one node of several.
type member struct {
	*engine.Engine
	node  *node.Node
	store *valkeystore.Store
}

func join(t *testing.T, url string, options ...engine.Option) member {
	t.Helper()
	cfg := node.Config{Connect: valkeystore.At(url), Logger: slog.New(slog.DiscardHandler)}
	for _, option := range options {
		option(&cfg)
	}
	n := must(node.Open(cfg))(t)
	t.Cleanup(func() { testkit.NoError(t, n.Close()) })
	return member{must(engine.Open("", node.Use(n)))(t), n, n.Backend.(*valkeystore.Store)}
}

func (m member) awaitParked(t *testing.T, calls int) {
	t.Helper()
	testkit.Eventually(t, "the calls to park", func() bool { return m.store.Stats().Parked == int64(calls) })
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		testkit.NoError(t, err)
		return v
	}
}

var (
	hourly  = core.Limit{Limit: 100, Period: time.Hour}
	request = core.Request{Fingerprint: "f", Lock: time.Hour}
)

func refusedWith(t *testing.T, url, reason string) {
	t.Helper()
	e, err := valkey.Open(url)
	if err == nil {
		t.Fatalf("%s was opened, and closed with %v", url, e.Close())
	}
	if !strings.Contains(err.Error(), reason) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%s: got %q, want %q and no password", url, err, reason)
	}
}
