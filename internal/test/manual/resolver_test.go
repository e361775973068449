package manual_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/penstock-gateway/penstock/middleware"
)

func TestResolvingAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, mux := openStore(t), http.NewServeMux()
		pay := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if middleware.Attempt(r.Context()) == 1 {
				panic("died before the commit")
			}
			panic("died after the commit")
		})
		findOrFence := func(_ context.Context, _, _, _ string, attempt int) ([]byte, error) {
			return map[int][]byte{2: []byte("paid")}[attempt], nil
		}

		resolver := middleware.Resolver{
			Name: "payments",
			Ask: func(ctx context.Context, q middleware.Question) (middleware.Resolution, error) {
				receipt, err := findOrFence(ctx, q.Tenant, q.Caller, q.Key, q.Attempt)
				if err != nil || receipt == nil {
					return middleware.Resolution{NotRun: err == nil}, err
				}
				return middleware.Resolution{Status: http.StatusCreated, Body: receipt}, nil
			},
		}
		once := middleware.IdempotencyWith(store, middleware.IdempotencyOptions{Resolver: resolver})
		mux.Handle("POST /payments", once(pay))

		expect(t, mux, "POST /payments", "died before the commit", "died after the commit", "201 paid")
	})
}
