package migrate_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/valkey"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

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
	testkit.NoError(t, err)
	before, err1 := old.Namespace("shop").CheckKey(ctx, "limit", limit, 7)
	claim, err2 := old.Begin(ctx, "order", request)
	fence, err3 := old.Acquire(ctx, "lock", core.Lease{TTL: time.Hour})
	testkit.NoError(t, err1, err2, err3, old.Put(ctx, "live", page("a")), old.Put(ctx, "outdated", page("b")),
		old.Invalidate(ctx, nil, []string{"b"}))
	migrate(t, 1, "", "--data", dir, "--backend", url) // it is in use
	testkit.NoError(t, old.Close())

	server := testkit.Serve(t, "--data", dir)
	client := &resptest.Client{Addr: server.RESP, Timeout: testkit.Timeout}
	_, err = client.Do("SADD", "set", "member")
	testkit.NoError(t, err)
	client.Close()
	server.Stop()
	migrate(t, 1, "1 Redis collections", "--data", dir, "--backend", url)
	migrate(t, 0, "Copied 4 keys and 0 jobs; 0 and 0 were", "--data", dir, "--backend", url, "--skip-collections")

	moved, err := valkey.Open(url)
	testkit.NoError(t, err)
	defer moved.Close()
	after, err := moved.Namespace("shop").CheckKey(ctx, "limit", limit, 1)
	testkit.NoError(t, err, moved.Complete(ctx, "order", claim.Token, nil), moved.ReleaseLease(ctx, "lock", fence))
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
	migrate(t, 0, "Copied 0 keys and 0 jobs; 4 and 0 were", "--data", dir, "--backend", url, "--skip-collections")
}

func TestAPIKeysMoveAndAreRevokedOnEveryNode(t *testing.T) {
	t.Parallel()
	ctx, dir, url := t.Context(), t.TempDir(), testkit.StartValkey(t).URL+"?timeout=30s"
	old := testkit.Must(engine.Open(dir))
	key := testkit.Must(old.Namespace("shop").CreateAPIKey(ctx, core.NewAPIKey{Tenant: "acme", Name: "ci"}))
	testkit.NoError(t, old.Close())
	migrate(t, 0, "Copied 4 keys", "--data", dir, "--backend", url)

	one, other := testkit.Must(valkey.Open(url)), testkit.Must(valkey.Open(url))
	defer one.Close()
	defer other.Close()
	verify := func(store *engine.Engine) error {
		_, err := store.VerifyAPIKey(ctx, key.Secret)
		return err
	}
	if err := verify(other); !errors.Is(err, core.ErrUnknownAPIKey) {
		t.Errorf("another namespace answers %v", err)
	}
	testkit.NoError(t, verify(other.Namespace("shop")), one.Namespace("shop").RevokeAPIKey(ctx, "acme", key.ID))
	for revoked := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		late := time.Since(revoked) > time.Second
		if err := verify(other.Namespace("shop")); errors.Is(err, core.ErrUnknownAPIKey) {
			break
		} else if late {
			t.Fatalf("a second after the revocation, the other node answers %v", err)
		}
	}
}

func TestMigrateRecordsOnDisk(t *testing.T) {
	t.Parallel()
	ctx, dir, url := t.Context(), t.TempDir(), testkit.StartValkey(t).URL+"?timeout=30s"
	request, answer := core.Request{Fingerprint: "f"}, strings.Repeat("a", 200_000)
	old := testkit.Must(engine.Open(dir, engine.WithMaxMemory(1<<20)))
	for i := range 10 { // twice what memory holds
		claim := testkit.Must(old.Namespace("shop").Begin(ctx, strconv.Itoa(i), request))
		testkit.NoError(t, old.Namespace("shop").Complete(ctx, strconv.Itoa(i), claim.Token, []byte(answer)))
	}
	testkit.NoError(t, old.Close())
	migrate(t, 0, "Copied 10 keys and 0 jobs; 0 and 0 were", "--data", dir, "--backend", url)

	moved := testkit.Must(valkey.Open(url))
	defer moved.Close()
	if claim, err := moved.Namespace("shop").Begin(ctx, "0", request); err != nil || string(claim.Result) != answer {
		t.Errorf("the first record is %s, %v", claim.State, err)
	}
}

func TestMigrateQueues(t *testing.T) {
	t.Parallel()
	const waiting = 600 // more than one script call takes
	ctx, dir, url := t.Context(), t.TempDir(), testkit.StartValkeyCluster(t, 3)[0].URL+"?timeout=30s"
	same := func(what string, got, want any) {
		t.Helper()
		if got, want := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); got != want {
			t.Fatalf("%s: got %s, want %s", what, got, want)
		}
	}
	fetch := func(e *engine.Engine, queue string, count int) []core.Delivery {
		return testkit.Must(e.FetchJobs(ctx, queue, core.Fetch{Worker: "w", Count: count, Lease: time.Hour}))
	}

	root := testkit.Must(engine.Open(dir, engine.WithDurability(engine.Relaxed)))
	old := root.Namespace("shop")
	first := testkit.Must(old.Enqueue(ctx, "mail", core.NewJob{Payload: []byte("running"), Key: "once"}))
	for _, payload := range []string{"dead", "retried"} {
		testkit.Must(old.Enqueue(ctx, "mail", core.NewJob{Payload: []byte(payload)}))
	}
	held := fetch(old, "mail", 3)
	testkit.NoError(t, old.BuryJob(ctx, "mail", held[1].Receipt, "no such address"), old.RetryJob(ctx, "mail", held[2].Receipt, 0, "busy"))
	testkit.Must(old.Enqueue(ctx, "mail", core.NewJob{Delay: time.Hour}))
	for i := range waiting {
		testkit.Must(old.Enqueue(ctx, "mail", core.NewJob{Payload: []byte(strconv.Itoa(i))}))
	}
	late := testkit.Must(old.Enqueue(ctx, "used", core.NewJob{}))
	letters := testkit.Must(old.DeadLetters(ctx, "mail", "", 10))
	testkit.NoError(t, root.Close())

	root = testkit.Must(valkey.Open(url))
	defer root.Close()
	moved := root.Namespace("shop")
	testkit.Must(moved.Enqueue(ctx, "used", core.NewJob{})) // so this stream is past the ID that is to come
	migrate(t, 0, "Copied 0 keys and 605 jobs", "--data", dir, "--backend", url)

	same("the depth", testkit.Must(moved.QueueDepth(ctx, "mail")), core.Depth{Ready: waiting + 1, Delayed: 1, Running: 1, Dead: 1})
	same("the dead letters", testkit.Must(moved.DeadLetters(ctx, "mail", "", 10)), letters)
	same("a duplicate", testkit.Must(moved.Enqueue(ctx, "mail", core.NewJob{Key: "once"})), core.Enqueued{ID: first.ID, Duplicate: true})
	same("an old receipt", testkit.Must(moved.AckJobs(ctx, "mail", held[0].Receipt)), []bool{true})
	same("the job in a queue that was in use", fetch(moved, "used", 2)[0].ID, late.ID)
	retried := fetch(moved, "mail", 1)[0]
	same("the retried job", []any{retried.ID, retried.Attempt, string(retried.Payload)}, []any{held[2].ID, 2, "retried"})
	for i := range waiting {
		same("the next job", string(fetch(moved, "mail", 1)[0].Payload), i)
	}

	migrate(t, 0, "0 jobs; 0 and 605 were", "--data", dir, "--backend", url)
	same("the depth after a second run", testkit.Must(moved.QueueDepth(ctx, "mail")), core.Depth{Delayed: 1, Running: waiting + 1, Dead: 1})
}
