//go:build unix

package pgxtx_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/txtable"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

var levels = []string{"read committed", "repeatable read", "serializable"}

func TestRacesRunEachKeyOnce(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.faultyStore().down.Store(true)
		const keys, copies = 12, 4
		for _, level := range levels {
			h := r.instance(pool{isolation: level}, options{Wait: testkit.Timeout}, func(w http.ResponseWriter, req *http.Request) {
				r.pay(w, req)
				fmt.Fprint(w, " ", r.text(req.Context(), "SHOW transaction_isolation"))
			})
			var clients sync.WaitGroup
			var answers sync.Map
			for i := range keys * copies {
				clients.Go(func() {
					key := fmt.Sprint(level, i/copies)
					got := strings.TrimPrefix(post(h, key, ""), "replay ")
					first, _ := answers.LoadOrStore(key, got)
					r.is(got, "201", level, first.(string))
				})
			}
			clients.Wait()
		}
		r.has(3*keys, 3*keys)
	})
}

// The duplicate takes its snapshot, the first commits, and only then does the duplicate win the lock.
func TestSnapshotOlderThanTheLock(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.faultyStore().down.Store(true)
		r.pg.Query(txtable.Schema("") + `
			CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				WHILE current_setting('application_name') = 'late' AND EXISTS
					(SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid <> pg_backend_pid()) LOOP PERFORM pg_sleep(0.005); END LOOP;
				RETURN NULL; END $$;
			CREATE TRIGGER pause BEFORE INSERT ON penstock_idempotency EXECUTE FUNCTION pause()`)
		for i, level := range levels {
			handler, entered, proceed := r.held()
			first := later(r.instance(pool{isolation: level}, options{}, handler), level)
			<-entered
			second := later(r.instance(pool{isolation: level, params: "&application_name=late"}, options{}, r.pay), level)
			r.await("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1")
			proceed()
			r.is(<-first, fmt.Sprint("201 ", i+1))
			r.is(<-second, fmt.Sprint("replay 201 ", i+1))
		}
		r.has(3, 3)
	})
}

func TestSerializationFailureAtCommit(t *testing.T) {
	eachDriver(t, func(r *rig) {
		handler, entered, proceed := r.held()
		counting := func(next http.HandlerFunc) http.Handler {
			return r.instance(pool{isolation: "serializable"}, options{}, func(w http.ResponseWriter, req *http.Request) {
				r.text(req.Context(), "SELECT count(*)::text FROM payments")
				next(w, req)
			})
		}
		slow, fast := counting(handler), counting(r.pay)
		loser := later(slow, "loser")
		<-entered
		r.is(post(fast, "winner", ""), "201")
		proceed()
		r.is(<-loser, "503", "conflicted")
		r.is(post(fast, "loser", ""), "201")
		r.has(2, 3)
	})
}

func TestWaitersHoldNoConnection(t *testing.T) {
	eachDriver(t, func(r *rig) {
		handler, entered, proceed := r.held()
		first := later(r.instance(pool{}, options{}, handler), "k")
		<-entered
		impatient := r.instance(pool{}, options{}, r.pay)
		r.is(post(impatient, "k", ""), "409", "in-progress")
		r.is(post(impatient, "k", "other"), "422")
		r.is(post(r.plain(), "k", ""), "409", "in-progress")

		h := r.instance(pool{size: 1}, options{Wait: testkit.Timeout}, r.pay)
		var waiters []<-chan string
		for range 30 {
			waiters = append(waiters, later(h, "k"))
		}
		for i := range 5 {
			r.is(post(h, fmt.Sprint(i), ""), "201")
		}
		proceed()
		r.is(<-first, "201 1")
		for _, waiter := range waiters {
			r.is(<-waiter, "replay 201 1")
		}
	})
}

func TestDeadOwnerDelaysNobody(t *testing.T) {
	eachDriver(t, func(r *rig) {
		handler, entered, proceed := r.held()
		first := later(r.instance(pool{}, options{}, handler), "k")
		<-entered
		r.killOwners()
		r.is(post(r.instance(pool{}, options{}, r.pay), "k", ""), "201 2")
		proceed()
		r.is(<-first, "replay 201 2")
		r.has(1, 2)
	})
}

func TestOwnerThatDiesInAStatementIsNoticed(t *testing.T) {
	eachDriver(t, func(r *rig) {
		relay := testkit.NewRelay(r, r.pg.Addr)
		first := later(r.instance(pool{addr: relay.Addr}, options{}, func(w http.ResponseWriter, req *http.Request) {
			_ = r.exec(req.Context(), "SELECT pg_sleep(3600)")
			w.WriteHeader(http.StatusInternalServerError)
		}), "k")
		r.await("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1")
		relay.Cut()
		r.is(<-first, "500")
		r.is(post(r.instance(pool{}, options{Wait: testkit.Timeout}, r.pay), "k", ""), "201 1")
	})
}

func TestStalledOwnerIsEvicted(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.faultyStore().down.Store(true)
		handler, entered, proceed := r.held()
		first := later(r.instance(pool{}, options{Lock: time.Hour}, handler), "k") // which shows no life within the test
		<-entered
		r.is(post(r.instance(pool{}, options{}, r.pay), "k", ""), "409", "in-progress")
		r.is(post(r.instance(pool{}, options{Lock: 50 * time.Millisecond, Wait: testkit.Timeout}, r.pay), "k", ""), "201 2")
		proceed()
		r.is(<-first, "replay 201 2")
		r.has(1, 2)
	})
}

func TestSlowHandlerIsNotEvicted(t *testing.T) {
	eachDriver(t, func(r *rig) {
		store := r.faultyStore()
		hasty := r.instance(pool{}, options{Lock: time.Millisecond}, r.pay)

		// With its pool used up, the owner has only the store to show its life in.
		handler, entered, proceed := r.held()
		first := later(r.instance(pool{size: 1}, options{}, handler), "full")
		<-entered
		r.await("SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction' AND state_change < now() - interval '5 ms'", "1")
		r.is(post(hasty, "full", ""), "409", "in-progress")
		proceed()
		r.is(<-first, "201 1")

		store.down.Store(true)
		handler, entered, proceed = r.held()
		first = later(r.instance(pool{}, options{Lock: 1500 * time.Millisecond}, handler), "down")
		<-entered
		r.await("UPDATE penstock_idempotency SET expires_at = 'infinity' WHERE length(id) = 33 RETURNING 'beat'", "beat")
		r.is(post(hasty, "down", ""), "409", "in-progress")
		proceed()
		r.is(<-first, "201 2")
	})
}

func TestLostCommitIsLookedUp(t *testing.T) {
	eachDriver(t, func(r *rig) {
		// A deferred trigger holds each commit until the test has cut its connection.
		r.pg.Query(`CREATE TABLE verdict (ok boolean);
			CREATE FUNCTION decide() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				WHILE NOT EXISTS (SELECT FROM verdict) LOOP PERFORM pg_sleep(0.005); END LOOP;
				ASSERT (SELECT ok FROM verdict); RETURN NULL; END $$;
			CREATE CONSTRAINT TRIGGER decide AFTER INSERT ON payments INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION decide()`)
		relay := testkit.NewRelay(r, r.pg.Addr)
		lose := func(opts options, key, verdict string, restore bool) string {
			r.pg.Query("DELETE FROM verdict")
			answer := later(r.instance(pool{addr: relay.Addr, params: "&client_connection_check_interval=1h"}, opts, r.pay), key)
			r.await("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1")
			relay.Cut()
			defer relay.Restore()
			r.pg.Query("INSERT INTO verdict VALUES (" + verdict + ")")
			r.await("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "0")
			if restore {
				relay.Restore()
			}
			return <-answer
		}
		r.is(lose(options{}, "committed", "true", true), "201 1")
		r.is(lose(options{}, "failed", "false", true), "503", "Nothing was committed")
		r.is(lose(options{Timeout: time.Second}, "unasked", "true", false), "503", "not-saved", "same key")

		h := r.instance(pool{}, options{Wait: testkit.Timeout}, r.pay)
		r.is(post(h, "unasked", ""), "replay 201 3")
		r.is(post(h, "failed", ""), "201 4")
		r.has(3, 4)
	})
}

func TestOtherServicesShareTheAnswers(t *testing.T) {
	eachDriver(t, func(r *rig) {
		store, h := r.store.(*engine.Engine), r.instance(pool{}, options{}, r.pay)
		r.is(post(h, "ours", ""), "201 1")
		r.is(r.awaitRecord(store, "ours", core.Completed).Path, "/payments")
		r.is(post(r.plain(), "ours", ""), "replay 201 1")

		r.is(post(r.plain(), "theirs", ""), "200 plain")
		for _, answer := range []<-chan string{later(h, "theirs"), later(h, "theirs"), later(h, "theirs")} {
			r.is(<-answer, "replay 200 plain")
		}
		r.is(post(r.wrap(options{}, func(http.ResponseWriter, *http.Request) { panic("boom") }), "died", ""), "panic")
		r.is(post(h, "died", ""), "409", "outcome-unknown")
		r.has(1, 3)

		// A retry mends a store that has lost the record.
		store = newStore(r)
		r.store = store
		r.is(post(r.instance(pool{}, options{}, r.pay), "ours", ""), "replay 201 1")
		r.awaitRecord(store, "ours", core.Completed)
	})
}

func TestAnswerReachesTheStoreLater(t *testing.T) {
	eachDriver(t, func(r *rig) {
		r.faultyStore().down.Store(true)
		h, other := r.instance(pool{}, options{}, r.pay), r.instance(pool{service: "other"}, options{}, r.pay)
		for i := range 70 {
			r.is(post(h, fmt.Sprint(i), ""), "201")
		}
		r.is(post(other, "foreign", ""), "201")
		r.pg.Query("UPDATE penstock_idempotency SET created_at = now() - interval '1 min'")

		store := newStore(r)
		r.store = store
		h = r.instance(pool{}, options{}, r.pay) // a new process, which nobody asks
		r.await("SELECT count(*) FROM penstock_idempotency WHERE published", "70")
		r.is(post(r.plain(), "69", ""), "replay 201 70")
		r.awaitRecord(store, "foreign", core.Unclaimed)
		r.is(post(h, "0", ""), "replay 201 1")
	})
}

func TestOnlyTheFirstRequestWaitsForAPausedStore(t *testing.T) {
	eachDriver(t, func(r *rig) {
		store := r.faultyStore()
		var skips atomic.Int32
		h := r.instance(pool{}, options{Observer: func(_ context.Context, e middleware.Event) {
			if e.Outcome == middleware.IdempotencyStoreSkipped && errors.Is(e.Err, core.ErrUnavailable) {
				skips.Add(1)
			}
		}}, r.pay)
		store.paused.Store(true)
		for i := range 5 {
			r.is(post(h, fmt.Sprint(i), ""), "201")
		}
		if store.claims.Load() != 1 || skips.Load() != 4 {
			r.Errorf("%d requests waited for the store, and %d skipped it", store.claims.Load(), skips.Load())
		}
		store.paused.Store(false)
		r.pg.Query("UPDATE penstock_idempotency SET created_at = now() - interval '1 min'")
		r.awaitRecord(store.Engine, "4", core.Completed)
		r.is(post(h, "4", ""), "replay 201")
	})
}
