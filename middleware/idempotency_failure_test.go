package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

// startPost starts a request with the key "k" and lets it run until it blocks.
func startPost(h http.Handler) func() *httptest.ResponseRecorder {
	defer synctest.Wait()
	return inBackground(func() *httptest.ResponseRecorder { return post(h, "k", "") })
}

func TestEveryWayToEndWithoutAnAnswer(t *testing.T) {
	for name, first := range map[string]http.HandlerFunc{
		"panic":        func(http.ResponseWriter, *http.Request) { panic("boom") },
		"abort midway": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "half"); panic(http.ErrAbortHandler) },
		"goexit":       func(http.ResponseWriter, *http.Request) { runtime.Goexit() },
		"short body": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9")
			fmt.Fprint(w, "half")
		},
		"upstream lost": func(w http.ResponseWriter, r *http.Request) {
			middleware.NotRun(r.Context())
			middleware.OutcomeUnknown(r.Context())
			w.WriteHeader(http.StatusBadGateway)
		},
		"silent at the service's deadline": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		for _, mode := range []core.OnUnknown{core.Hold, core.Retry} {
			t.Run(name+"/"+string(mode), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					h := (&orders{first: first}).behind(newStore(t), idemOptions{OnUnknown: mode})
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					defer cancel()
					go send(h, request("POST", "/orders", "", "Idempotency-Key", "k").WithContext(ctx))
					time.Sleep(2 * time.Second)

					if mode == core.Hold {
						wantProblem(t, post(h, "k", ""), problem.OutcomeUnknown)
						return
					}
					wantRun(t, post(h, "k", ""), "run 2, attempt 2")
					wantReplay(t, post(h, "k", ""), "run 2, attempt 2")
				})
			})
		}
	}
}

func TestUpstreamNeverReached(t *testing.T) {
	o := orders{first: func(w http.ResponseWriter, r *http.Request) {
		middleware.NotRun(r.Context())
		w.WriteHeader(http.StatusBadGateway)
	}}
	h := o.behind(newStore(t), idemOptions{})
	wantStatus(t, post(h, "k", ""), 502)
	wantRun(t, post(h, "k", "another body"), "run 2, attempt 1")
}

func TestUnknownOutcomeIsSettled(t *testing.T) {
	paid := format.Response{Status: 200, Header: http.Header{"Content-Length": {"999"}}, Body: []byte("paid")}
	for name, c := range map[string]struct {
		result []byte
		check  func(*testing.T, *httptest.ResponseRecorder)
	}{
		"with an answer": {paid.Append(nil), func(t *testing.T, w *httptest.ResponseRecorder) {
			wantReplay(t, w, "paid")
			wantHeader(t, w, "Content-Length")
		}},
		"with other bytes": {[]byte("paid"), func(t *testing.T, w *httptest.ResponseRecorder) {
			wantProblem(t, w, problem.ResponseUnreadable)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			store := newStore(t)
			h := (&orders{first: func(http.ResponseWriter, *http.Request) { panic("boom") }}).behind(store, idemOptions{})
			wantStatus(t, post(h, "k", "", "X-Tenant", "acme"), 500)
			record, err := store.Inspect(t.Context(), "penstock:idem:acme::k")
			if err != nil {
				t.Fatal(err)
			}
			if err := store.Settle(t.Context(), "penstock:idem:acme::k", record.AttemptID, c.result); err != nil {
				t.Fatal(err)
			}
			c.check(t, post(h, "k", "", "X-Tenant", "acme"))
		})
	}
}

// gone is the connection of a client that has hung up.
type gone struct{ *httptest.ResponseRecorder }

func (gone) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestHandlerOutlivesItsClient(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	o := orders{first: func(w http.ResponseWriter, r *http.Request) {
		hangUp()
		flushErr := http.NewResponseController(w).Flush()
		_, writeErr := io.WriteString(w, "done: ")
		fmt.Fprint(w, errors.Join(r.Context().Err(), flushErr, writeErr))
	}}
	h := o.behind(newStore(t), idemOptions{})
	h.ServeHTTP(gone{httptest.NewRecorder()}, request("POST", "/orders", "", "Idempotency-Key", "k").WithContext(ctx))
	wantReplay(t, post(h, "k", ""), "done: <nil>")
}

func TestEndlessHandlerWithoutClientIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, hangUp := context.WithCancel(t.Context())
		o := orders{first: func(_ http.ResponseWriter, r *http.Request) { hangUp(); <-r.Context().Done() }}
		h, began := o.behind(newStore(t), idemOptions{}), time.Now()
		send(h, request("POST", "/orders", "", "Idempotency-Key", "k").WithContext(ctx))
		if ran := time.Since(began); ran != time.Hour {
			t.Errorf("cancelled after %v", ran)
		}
		wantProblem(t, post(h, "k", ""), problem.OutcomeUnknown)
	})
}

func TestLockIsRenewedWhileTheHandlerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := orders{takes: 10 * time.Second}
		h := o.behind(newStore(t), idemOptions{Lock: time.Second, OnUnknown: core.Retry})
		first := startPost(h)
		for range 9 {
			time.Sleep(time.Second)
			wantProblem(t, post(h, "k", ""), problem.InProgress)
		}
		wantRun(t, first(), firstRun)
		o.wantRuns(t, 1)
	})
}

func TestSilentOwnerIsHeldUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, o := &flakyStore{engine: newStore(t)}, &orders{takes: time.Minute}
		opts := idemOptions{Lock: 3 * time.Second}
		first, other := startPost(o.behind(link, opts)), o.behind(link.engine, opts)

		link.set(flakyDown)
		time.Sleep(5 * time.Second)
		wantProblem(t, post(other, "k", ""), problem.OutcomeUnknown)
		link.set(flakyHealthy)
		time.Sleep(2 * time.Second)
		wantProblem(t, post(other, "k", ""), problem.InProgress)

		wantRun(t, first(), firstRun)
		wantReplay(t, post(other, "k", ""), firstRun)
	})
}

func TestLateOwnerIsFencedOut(t *testing.T) {
	for name, late := range map[string]func(http.ResponseWriter){
		"answers":  func(w http.ResponseWriter) { fmt.Fprint(w, "late") },
		"releases": func(w http.ResponseWriter) { w.WriteHeader(http.StatusTooManyRequests) },
		"panics":   func(http.ResponseWriter) { panic("late") },
		"gives up": func(http.ResponseWriter) {},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var cause error
				o := orders{takes: 10 * time.Second, first: func(w http.ResponseWriter, r *http.Request) {
					<-r.Context().Done()
					cause = context.Cause(r.Context())
					late(w)
				}}
				var seen events
				link := &flakyStore{engine: newStore(t)}
				first := startPost(o.behind(link, idemOptions{Lock: 3 * time.Second, OnUnknown: core.Retry, Observer: func(ctx context.Context, e middleware.Event) {
					if e.Outcome != "renew_failed" {
						seen.observe(ctx, e)
					}
				}}))
				link.set(flakyDown)
				time.Sleep(5 * time.Second)

				other := o.behind(link.engine, idemOptions{})
				second := startPost(other)
				link.set(flakyHealthy)
				if w := first(); name == "gives up" {
					wantProblem(t, w, problem.OutcomeUnknown)
				}
				if !errors.Is(cause, core.ErrNotOwner) {
					t.Errorf("cancelled by %v", cause)
				}
				seen.want(t, "lost")
				wantProblem(t, post(other, "k", ""), problem.InProgress)
				wantRun(t, second(), "run 2, attempt 2")
				wantReplay(t, post(other, "k", ""), "run 2, attempt 2")
			})
		})
	}
}

func TestSlowRenewalDoesNotReviveAnEndedAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &flakyStore{engine: newStore(t)}
		o := orders{first: func(http.ResponseWriter, *http.Request) {
			link.set(flakySlow)
			time.Sleep(10*time.Second + time.Millisecond) // a renewal has just left
			link.set(flakyHealthy)
			panic("boom")
		}}
		h := o.behind(link, idemOptions{})
		wantStatus(t, post(h, "k", ""), 500)
		time.Sleep(2 * time.Second)
		wantProblem(t, post(h, "k", ""), problem.OutcomeUnknown)
	})
}

func TestNoClaimNoRun(t *testing.T) {
	for _, fault := range []flakyLink{flakyDown, flakyStalled, flakyReplyLost} {
		synctest.Test(t, func(t *testing.T) {
			link, o := &flakyStore{engine: newStore(t)}, new(orders)
			h := o.behind(link, idemOptions{})
			link.set(fault)
			w := post(h, "k", "")
			wantProblem(t, w, problem.Unavailable)
			wantHeader(t, w, "Retry-After", "1")
			wantStatus(t, send(h, request("GET", "/", "")), 201)

			// A claim that was granted unseen must not stay an unknown outcome,
			// even if the outage outlasts its lock.
			link.set(flakyDown)
			time.Sleep(time.Minute)
			link.set(flakyHealthy)
			time.Sleep(5 * time.Second)
			wantRun(t, post(h, "k", ""), "run 2, attempt 1")
		})
	}
}

func TestFailedSaveIsRetried(t *testing.T) {
	for _, fault := range []flakyLink{flakyDown, flakyStalled, flakyReplyLost} {
		synctest.Test(t, func(t *testing.T) {
			link := &flakyStore{engine: newStore(t)}
			h := (&orders{takes: time.Second}).behind(link, idemOptions{})
			first, began := startPost(h), time.Now()
			link.set(fault)
			time.AfterFunc(5*time.Second, func() { link.set(flakyHealthy) })

			wantRun(t, first(), firstRun)
			if time.Since(began) < 5*time.Second {
				t.Error("the client had the answer before it was known to be saved")
			}
			wantReplay(t, post(h, "k", ""), firstRun)
		})
	}
}

func TestSaveGoesOnAfterTheClientIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen events
		link := &flakyStore{engine: newStore(t)}
		h := (&orders{takes: time.Second}).behind(link, idemOptions{Lock: time.Hour, Observer: seen.observe})
		first := startPost(h)
		link.set(flakyDown)
		w := first()
		wantProblem(t, w, problem.NotSaved)
		wantHeader(t, w, "Location")

		time.Sleep(time.Minute)
		link.set(flakyHealthy)
		time.Sleep(2 * time.Second)
		wantReplay(t, post(h, "k", ""), firstRun)
		seen.want(t, "delayed", "stored", "replayed")
	})
}

func TestFullStoreRefusesNewKeysAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := new(orders).behind(newStore(t, engine.WithMaxMemory(1<<20)), idemOptions{Retention: time.Minute})
		fill := func(prefix string) int {
			for n := range 50_000 {
				if w := post(h, prefix+strconv.Itoa(n), ""); w.Code != 201 {
					wantProblem(t, w, problem.Full)
					return n
				}
			}
			t.Fatal("the store never filled up")
			return 0
		}
		fitted := fill("a")
		wantReplay(t, post(h, "a0", ""), firstRun)

		time.Sleep(5 * time.Minute)
		if again := fill("b"); again < fitted*9/10 {
			t.Errorf("%d records fitted at first, and %d after those had expired", fitted, again)
		}
	})
}

func TestPanicInTheStoreOptionEndsTheClaim(t *testing.T) {
	h := recovering(new(orders).behind(newStore(t), idemOptions{ShouldStore: func(int, http.Header) bool { panic("boom") }}))
	wantStatus(t, post(h, "k", ""), http.StatusInternalServerError)
	wantProblem(t, post(h, "k", ""), problem.OutcomeUnknown)
}
