package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/jobs"
	"github.com/penstock-gateway/penstock/middleware"
)

const (
	receipts = jobs.Queue[receipt]("receipts")

	// The keys of the orders for which something goes wrong.
	crashedOrder = "pay-40"
	bouncedOrder = "pay-41"
	lostOrder    = "pay-42"

	// slowWork stands for a payment provider or a heavy query.
	slowWork = 150 * time.Millisecond
)

type receipt struct {
	Order string `json:"order"`
	Key   string `json:"key"`
}

// A shop is like the one under examples/, but it takes its limits from the
// server's catalog, so that a change of plan shows, and it has planned faults.
type shop struct {
	store                  *penstock.Client
	lost, crashed, bounced atomic.Bool // each fault happens once, so that the remedy works
}

func (s *shop) routes() http.Handler {
	cached := middleware.CacheWith(s.store, middleware.CacheOptions{
		TTL: 5 * time.Second, StaleWhileRevalidate: time.Minute, Tags: []string{"catalog"},
	})
	once := middleware.IdempotencyWith(s.store, middleware.IdempotencyOptions{
		Required: true, Wait: 5 * time.Second, Retention: 24 * time.Hour,
	})
	limited := middleware.LimitWith(s.store, middleware.LimitOptions{Policy: "api", Timeout: 30 * time.Second})
	keyed := middleware.APIKey(s.store, "chat")
	prepaid := middleware.LimitWith(s.store, middleware.LimitOptions{Policy: "prepaid", Timeout: 30 * time.Second})

	mux := http.NewServeMux()
	mux.Handle("GET /catalog", cached(http.HandlerFunc(listCatalog)))
	mux.Handle("GET /quote", identify(limited(http.HandlerFunc(quote))))
	mux.Handle("POST /orders", identify(limited(once(http.HandlerFunc(s.createOrder)))))
	mux.Handle("POST /chat", keyed(prepaid(http.HandlerFunc(chat))))
	return mux
}

// identify believes any bearer token of the form tenant.user.
func identify(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tenant, user, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), ".")
		next.ServeHTTP(w, r.WithContext(middleware.WithIdentity(r.Context(), tenant, user)))
	})
}

func listCatalog(w http.ResponseWriter, _ *http.Request) {
	time.Sleep(slowWork)
	reply(w, http.StatusOK, `{"built":%q,"products":["valve","gauge","pipe"]}`, time.Now().Format(time.RFC3339))
}

func quote(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, `{"shipping_cents":%d}`, 750)
}

func chat(w http.ResponseWriter, r *http.Request) {
	const tokens = 400
	middleware.ReportUsage(r.Context(), "tokens", tokens)
	reply(w, http.StatusOK, `{"tokens":%d}`, tokens)
}

func (s *shop) createOrder(w http.ResponseWriter, r *http.Request) {
	time.Sleep(slowWork)
	key := r.Header.Get("Idempotency-Key")
	if key == lostOrder && !s.lost.Swap(true) {
		middleware.OutcomeUnknown(r.Context())
		http.Error(w, "the payment provider did not answer", http.StatusBadGateway)
		return
	}
	order := rand.Text()[:8]
	if _, err := receipts.Enqueue(r.Context(), s.store, receipt{Order: order, Key: key}); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	reply(w, http.StatusCreated, `{"order":%q}`, order)
}

func (s *shop) sendReceipts(ctx context.Context, logger *slog.Logger) {
	// The failures are planned, and the console shows them.
	options := jobs.Options{Logger: slog.New(slog.DiscardHandler)}
	err := receipts.Work(ctx, s.store, options, func(_ context.Context, job jobs.Job[receipt]) error {
		if job.Value.Key == bouncedOrder && !s.bounced.Swap(true) {
			return jobs.Permanent(errors.New("the mail server refused the message: mailbox full"))
		}
		if job.Value.Key == crashedOrder && !s.crashed.Swap(true) {
			return jobs.Permanent(errors.New("the receipt could not be rendered:\n  template receipt.html, line 12\n  the order has no address"))
		}
		return nil
	})
	if err != nil {
		logger.Error("the shop's worker has stopped", "error", err)
	}
}

func reply(w http.ResponseWriter, status int, format string, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, format+"\n", value)
}
