package migrate_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/valkey"
	"github.com/penstock-gateway/penstock/internal/testkit"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func migrate(t *testing.T, wantCode int, wantText string, args ...string) {
	t.Helper()
	p := testkit.Penstock(t, append([]string{"migrate"}, args...)...)
	if code := p.Wait(); code != wantCode || !strings.Contains(p.Output(), wantText) {
		t.Fatalf("exit code %d and output %q; want %d and %q", code, p.Output(), wantCode, wantText)
	}
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	ctx, dir, url := t.Context(), t.TempDir(), testkit.StartValkey(t).URL+"?timeout=30s"
	limit, request := core.Limit{Limit: 10, Period: time.Hour}, core.Request{Fingerprint: "f", Lock: time.Hour}
	page := func(tag string) core.Item { return core.Item{Value: []byte("v"), TTL: time.Hour, Tags: []string{tag}} }
	migrate(t, 1, "not a data directory", "--data", dir, "--backend", url)

	old, err := engine.Open(dir)
	check(t, err)
	before, err1 := old.Namespace("shop").CheckKey(ctx, "limit", limit, 7)
	claim, err2 := old.Begin(ctx, "order", request)
	fence, err3 := old.Acquire(ctx, "lock", core.Lease{TTL: time.Hour})
	_, err4 := old.Enqueue(ctx, "mail", core.NewJob{})
	check(t, err1, err2, err3, err4, old.Put(ctx, "live", page("a")), old.Put(ctx, "outdated", page("b")),
		old.Invalidate(ctx, nil, []string{"b"}))
	migrate(t, 1, "", "--data", dir, "--backend", url) // it is in use
	check(t, old.Close())

	migrate(t, 1, "1 jobs", "--data", dir, "--backend", url)
	migrate(t, 0, "Copied 4 keys; 0 were", "--data", dir, "--backend", url, "--skip-collections")

	moved, err := valkey.Open(url)
	check(t, err)
	defer moved.Close()
	after, err := moved.Namespace("shop").CheckKey(ctx, "limit", limit, 1)
	check(t, err, moved.Complete(ctx, "order", claim.Token, nil), moved.ReleaseLease(ctx, "lock", fence))
	if after.Remaining != 2 || after.Reset >= before.Reset {
		t.Errorf("the limit went from %+v to %+v", before, after)
	}
	if next, err := moved.Acquire(ctx, "lock", core.Lease{TTL: time.Hour}); err != nil || next <= fence {
		t.Errorf("the fence went from %d to %d, %v", fence, next, err)
	}
	for key, want := range map[string]core.EntryState{"live": core.Hit, "outdated": core.Miss} {
		if entry, err := moved.Get(ctx, key, core.Lookup{Peek: true}); err != nil || entry.State != want {
			t.Errorf("%s is %s, %v; want %s", key, entry.State, err, want)
		}
	}
	migrate(t, 0, "Copied 0 keys; 4 were", "--data", dir, "--backend", url, "--skip-collections")
}
