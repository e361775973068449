package engine_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/conformance"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func openAt(t *testing.T, dir string, options ...engine.Option) *engine.Engine {
	t.Helper()
	e, err := engine.Open(dir, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func TestConformance(t *testing.T) {
	for name, dir := range map[string]func(*testing.T) string{
		"Memory":    func(*testing.T) string { return "" },
		"Directory": (*testing.T).TempDir,
	} {
		t.Run(name, func(t *testing.T) {
			conformance.Run(t, func(t *testing.T) conformance.Harness {
				n, harness := conformance.Embedded(t, dir(t))
				harness.Store = openAt(t, "", node.Use(n))
				return harness
			})
		})
	}
}

func wantState(t *testing.T, e *engine.Engine, key string, req core.Request, want core.ClaimState) core.Claim {
	t.Helper()
	req.Fingerprint = "fp"
	claim, err := e.Begin(t.Context(), key, req)
	if err != nil || claim.State != want {
		t.Fatalf("%s is %q (%v), want %q", key, claim.State, err, want)
	}
	return claim
}

func TestRestartGivesPendingRecordsAFreshLock(t *testing.T) {
	dir, clock := t.TempDir(), new(conformance.Clock)
	e := openAt(t, dir, engine.WithClock(clock.Now))
	wantState(t, e, "lapsed", core.Request{Lock: time.Second}, core.Acquired)
	running := wantState(t, e, "running", core.Request{}, core.Acquired)
	clock.Advance(time.Second)

	for range 2 {
		if err := e.Close(); err != nil {
			t.Fatal(err)
		}
		clock.Advance(time.Hour)
		e = openAt(t, dir, engine.WithClock(clock.Now))
		wantState(t, e, "lapsed", core.Request{}, core.Unknown)
		wantState(t, e, "running", core.Request{}, core.Pending)
	}
	if err := e.Complete(t.Context(), "running", running.Token, nil); err != nil {
		t.Error(err)
	}
}

func TestWaitsEndOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, ctx := openAt(t, ""), t.Context()
		takes := func(want time.Duration, wait func()) {
			t.Helper()
			start := time.Now()
			if wait(); time.Since(start) != want {
				t.Errorf("waited %v, want %v", time.Since(start), want)
			}
		}
		wantState(t, e, "order", core.Request{}, core.Acquired)
		takes(time.Second, func() { wantState(t, e, "order", core.Request{Wait: time.Second}, core.Pending) })
		takes(29*time.Second, func() { wantState(t, e, "order", core.Request{Wait: time.Hour}, core.Unknown) })

		for _, step := range []struct {
			wait, took time.Duration
			state      core.EntryState
		}{{0, 0, core.Fill}, {time.Second, time.Second, core.Busy}, {time.Hour, 29 * time.Second, core.Fill}} {
			takes(step.took, func() {
				if entry, err := e.Get(ctx, "page", core.Lookup{Wait: step.wait}); entry.State != step.state {
					t.Errorf("got %q (%v), want %q", entry.State, err, step.state)
				}
			})
		}
	})
}

func TestNamespacesArePrivate(t *testing.T) {
	e := openAt(t, "")
	wantState(t, e, "order", core.Request{}, core.Acquired)
	wantState(t, e.Namespace(""), "order", core.Request{}, core.Pending)
	wantState(t, e.Namespace("shop"), "order", core.Request{}, core.Acquired)
}

func TestOpenAndCloseSayWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	e := openAt(t, dir)
	for want, option := range map[string]engine.Option{
		"in use by another process": engine.WithMaxMemory(0),
		"durability":                engine.WithDurability("fast"),
		"max_memory":                engine.WithMaxMemory(-1),
	} {
		if _, err := engine.Open(dir, option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
	if err := errors.Join(e.Close(), e.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := e.Get(t.Context(), "page", core.Lookup{}); !errors.Is(err, core.ErrUnavailable) || e.Health() == nil {
		t.Errorf("after Close: %v; health: %v", err, e.Health())
	}
}

func TestTheLoggerHearsOfRecovery(t *testing.T) {
	dir := t.TempDir()
	if err := openAt(t, dir).Close(); err != nil {
		t.Fatal(err)
	}
	logs := testkit.Must(filepath.Glob(filepath.Join(dir, "*.log")))
	last := logs[len(logs)-1]
	if err := os.WriteFile(last, append(testkit.Must(os.ReadFile(last)), "torn"...), 0o600); err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	openAt(t, dir, engine.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	if !strings.Contains(log.String(), "dropping the end of the journal") {
		t.Errorf("the log has %q", log.String())
	}
}
