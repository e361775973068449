package manual_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/events"
	"github.com/penstock-gateway/penstock/engine/jobs"
	"github.com/penstock-gateway/penstock/engine/lock"
	"github.com/penstock-gateway/penstock/engine/schedule"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

// onFakeTime runs a guide's example against an engine in memory.
func onFakeTime(t *testing.T, example func(t *testing.T, store *engine.Engine)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store := testkit.Must(engine.Open(""))
		example(t, store)
		if err := store.Close(); err != nil {
			t.Error(err)
		}
	})
}

func wantHeld(t *testing.T, store core.Leases, key string, fence core.Token) {
	t.Helper()
	if _, err := lock.Acquire(t.Context(), store, key, lock.Options{}); !errors.Is(err, core.ErrHeld) || fence == 0 {
		t.Errorf("the holder of %s has the token %v, and a rival gets %v", key, fence, err)
	}
}

func TestLocksGuideHoldsTheLock(t *testing.T) {
	onFakeTime(t, func(t *testing.T, store *engine.Engine) {
		ctx, declined := t.Context(), errors.New("declined")
		transfer := func(_ context.Context, fence core.Token) error {
			wantHeld(t, store, "account:7", fence)
			return declined
		}

		err := lock.Do(ctx, store, "account:7", lock.Options{Wait: 5 * time.Second},
			func(ctx context.Context, fence core.Token) error {
				return transfer(ctx, fence)
			})

		if !errors.Is(err, declined) {
			t.Errorf("got %v, want the transfer's error", err)
		}
	})
}

func TestLocksGuideLocksAnOrder(t *testing.T) {
	onFakeTime(t, func(t *testing.T, store *engine.Engine) {
		mux, got := http.NewServeMux(), httptest.NewRecorder()
		pay := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			wantHeld(t, store, "order:7", middleware.Fence(r.Context()))
			w.WriteHeader(http.StatusCreated)
		})

		mux.Handle("POST /orders/{id}/pay", middleware.Lock(store, "order:{id}")(pay))

		mux.ServeHTTP(got, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/orders/07/pay", nil))
		if got.Code != http.StatusCreated {
			t.Errorf("got %d %s", got.Code, got.Body)
		}
	})
}

func TestLocksGuideRunsAtThree(t *testing.T) {
	onFakeTime(t, func(t *testing.T, store *engine.Engine) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var starts []time.Time
		sendInvoices := func(_ context.Context, start time.Time) error {
			if starts = append(starts, start.UTC()); len(starts) == 2 {
				stop()
			}
			return nil
		}

		nightly := schedule.Schedule{Name: "invoices", Every: 24 * time.Hour, Offset: 3 * time.Hour}
		err := nightly.Run(ctx, store, func(ctx context.Context, w schedule.Window) error {
			return sendInvoices(ctx, w.Start)
		})

		if len(starts) != 2 || starts[0].Hour() != 3 || starts[1].Sub(starts[0]) != 24*time.Hour {
			t.Errorf("ran for %v, and ended with %v", starts, err)
		}
	})
}

func TestJobsGuideSendsTheReceipt(t *testing.T) {
	type Receipt struct{ OrderID string }
	onFakeTime(t, func(t *testing.T, store *engine.Engine) {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		receipt, sent := Receipt{"42"}, make(chan Receipt, 2)
		send := func(_ context.Context, r Receipt) error {
			sent <- r
			return nil
		}

		const receipts = jobs.Queue[Receipt]("receipts")

		_, err := receipts.Enqueue(ctx, store, receipt, jobs.Key(receipt.OrderID))
		if err != nil {
			t.Error(err)
		}
		err = receipts.Work(ctx, store, jobs.Options{}, func(ctx context.Context, job jobs.Job[Receipt]) error {
			return send(ctx, job.Value)
		})

		if len(sent) != 1 || <-sent != receipt {
			t.Errorf("the receipt was not sent once, and the worker ended with %v", err)
		}
	})
}

func TestJobsGuideMissesNoEventAfterItsReload(t *testing.T) {
	type Order struct{ Dish string }
	onFakeTime(t, func(t *testing.T, store *engine.Engine) {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		var shown []string
		show := func(channel string, order Order) { shown = append(shown, channel, order.Dish) }
		reload := func() {
			if err := events.Publish(ctx, store, "branch:7:waiters", Order{"soup"}); err != nil {
				t.Error(err)
			}
		}

		err := func() error {
			sub, err := events.SubscribePatterns[Order](ctx, store, "branch:*:waiters")
			if err != nil {
				return err
			}
			defer sub.Close()
			reload()
			for {
				event, err := sub.Next(ctx)
				switch {
				case err != nil:
					return err
				case event.Missed:
					reload()
				default:
					show(event.Channel, event.Value)
				}
			}
		}()

		if !slices.Equal(shown, []string{"branch:7:waiters", "soup"}) {
			t.Errorf("showed %v, and ended with %v", shown, err)
		}
	})
}

func TestMovingGuideKeepsHttpratesLimitAndHeaders(t *testing.T) {
	onFakeTime(t, func(t *testing.T, store *engine.Engine) {
		limit := middleware.LimitWith(store, middleware.LimitOptions{
			Policy:        "api",
			Limits:        []core.Limit{{Algorithm: core.SlidingWindow, Limit: 100, Period: time.Minute}},
			LegacyHeaders: true,
		})

		got := httptest.NewRecorder()
		limit(http.NotFoundHandler()).ServeHTTP(got, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
		if got.Header().Get("X-RateLimit-Remaining") != "99" {
			t.Errorf("got %d %v", got.Code, got.Header())
		}
	})
}
