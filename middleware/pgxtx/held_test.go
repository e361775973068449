//go:build unix

package pgxtx_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

// What a handler writes after it has ended the transaction commits at once.
func TestHandlerThatEndsTheTransactionPaysOnce(t *testing.T) {
	eachDriver(t, func(r *rig) {
		store, runs := r.faultyStore(), 0
		var end string
		var status int
		h := r.instance(pool{}, options{}, func(w http.ResponseWriter, req *http.Request) {
			_ = r.exec(req.Context(), end)
			r.insert(req.Context())
			w.WriteHeader(status) // which panics for 0
		})
		for _, end = range []string{"ROLLBACK", "COMMIT"} {
			for _, status = range []int{201, 400, 500, 0} {
				for _, down := range []bool{false, true} {
					store.down.Store(down)
					key := fmt.Sprint(end, status, down)
					if first := post(h, key, ""); status != 0 {
						r.is(first, "500", "may have taken effect")
					}
					r.is(post(h, key, ""), "409", "outcome-unknown")
					runs++
				}
			}
		}
		r.has(runs, runs)
	})
}

func TestHeldKeyOutlastsTheStoreUntilItIsSettled(t *testing.T) {
	eachDriver(t, func(r *rig) {
		holds := map[string]func(context.Context){
			"commit":  func(ctx context.Context) { _ = r.exec(ctx, "COMMIT") },
			"unknown": middleware.OutcomeUnknown,
		}
		first := r.faultyStore()
		h := r.instance(pool{}, options{}, func(w http.ResponseWriter, req *http.Request) {
			holds[middleware.IdempotencyKey(req.Context())](req.Context())
			w.WriteHeader(http.StatusBadGateway)
		})
		for key := range holds {
			r.is(post(h, key, ""), "50")
			r.awaitRecord(first.Engine, key, core.Unknown)
		}
		r.await("SELECT bool_and(published) FROM penstock_idempotency", "t")
		first.down.Store(true)
		for key := range holds {
			r.is(post(h, key, ""), "409", "outcome-unknown")
			r.is(post(h, key, "other"), "422")
		}

		empty := newStore(r)
		r.store = empty
		h = r.instance(pool{}, options{}, r.pay)
		attempts := map[string]core.Token{}
		for key := range holds {
			r.is(post(h, key, ""), "409", "outcome-unknown")
			attempts[key] = r.awaitRecord(empty, key, core.Unknown).AttemptID
		}
		r.has(0, 2)

		answer := testkit.Must(format.GivenResponse{Status: http.StatusAccepted}.Stored())
		testkit.NoError(r, empty.Settle(r.Context(), storeKey("commit"), attempts["commit"], answer.Append(nil)))
		r.is(post(h, "commit", ""), "replay 202")
		testkit.NoError(r, empty.Free(r.Context(), storeKey("unknown"), attempts["unknown"]))
		r.is(post(h, "unknown", ""), "201 1")
		r.is(post(h, "unknown", ""), "replay 201 1")
		r.has(1, 3)
	})
}

func TestUnknownOutcomeIsNoSuccessAndNeedsNoStore(t *testing.T) {
	eachDriver(t, func(r *rig) {
		store := r.faultyStore()
		handler := func(w http.ResponseWriter, req *http.Request) {
			middleware.OutcomeUnknown(req.Context())
			r.pay(w, req)
		}
		h := r.instance(pool{}, options{}, handler)
		for _, key := range []string{"up", "down"} {
			store.down.Store(key == "down")
			r.is(post(h, key, ""), "409", "outcome-unknown")
			r.is(post(h, key, ""), "409", "outcome-unknown")
		}
		r.has(0, 2)

		h = r.instance(pool{}, options{OnUnknown: core.Retry}, handler)
		post(h, "again", "")
		post(h, "again", "")
		r.has(0, 4)
	})
}
