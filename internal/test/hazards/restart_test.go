package hazards

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

// A till is a handler that gives a new receipt each time it runs.
type till struct {
	mu       sync.Mutex
	receipts map[string][]string // by key
}

func (h *till) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key, receipt := r.Header.Get("Idempotency-Key"), rand.Text()
	h.mu.Lock()
	h.receipts[key] = append(h.receipts[key], receipt)
	h.mu.Unlock()
	time.Sleep(5 * time.Millisecond) // so that every restart finds some at work
	fmt.Fprint(w, receipt)
}

// pay asks until it gets the handler's answer, as a client should.
func pay(t *testing.T, service http.Handler, key string) string {
	for deadline := time.Now().Add(testkit.Timeout); ; time.Sleep(10 * time.Millisecond) {
		req, res := httptest.NewRequest(http.MethodPost, "/pay", nil), httptest.NewRecorder()
		req.Header.Set("Idempotency-Key", key)
		service.ServeHTTP(res, req)
		retry := res.Header().Get("Retry-After") != "" || res.Code == http.StatusServiceUnavailable
		if res.Code != http.StatusOK && (!retry || time.Now().After(deadline)) {
			t.Errorf("%s: %d %s", key, res.Code, res.Body)
		} else if res.Code != http.StatusOK {
			continue
		}
		return res.Body.String()
	}
}

func TestARestartUnderLoadRunsNoHandlerTwiceAndLosesNoAnswer(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		durability string
		end        func(*testkit.Process)
	}{
		"upgrade":         {"standard", (*testkit.Process).Stop},
		"relaxed upgrade": {"relaxed", (*testkit.Process).Stop},
		"kill":            {"standard", (*testkit.Process).Kill},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			restartUnderLoad(t, testkit.Serve(t, "--durability", tc.durability), tc.end)
		})
	}
}

func restartUnderLoad(t *testing.T, server *testkit.Server, end func(*testkit.Process)) {
	const restarts, payers, paymentsBetween = 3, 8, 40
	handler := &till{receipts: map[string][]string{}}
	instance := func(wait time.Duration) http.Handler {
		store := testkit.Must(penstock.Dial(t.Context(), server.RESP))
		t.Cleanup(func() { store.Close() })
		return middleware.IdempotencyWith(store, middleware.IdempotencyOptions{Wait: wait, Logger: slog.New(slog.DiscardHandler)})(handler)
	}
	first, second := instance(0), instance(10*time.Second)

	var (
		wg      sync.WaitGroup
		answers sync.Map
		paid    atomic.Int64
	)
	ctx, stop := context.WithCancel(t.Context())
	defer wg.Wait()
	defer stop()
	for payer := range payers {
		wg.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				// Every payment goes to both instances at once.
				key, twin := fmt.Sprint(payer, "-", n), make(chan string)
				go func() { twin <- pay(t, second, key) }()
				answer := pay(t, first, key)
				if other := <-twin; other != answer {
					t.Errorf("%s was answered %s and %s", key, answer, other)
				}
				answers.Store(key, answer)
				paid.Add(1)
			}
		})
	}
	for i := 0; i <= restarts; i++ {
		goal := paid.Load() + paymentsBetween
		testkit.Eventually(t, "payments", func() bool { return paid.Load() >= goal })
		if i < restarts {
			end(server.Process)
			server.Restart()
		}
	}
	stop()
	wg.Wait()

	for key, answer := range answers.Range {
		replay := pay(t, first, key.(string))
		if runs := handler.receipts[key.(string)]; len(runs) != 1 || runs[0] != answer || replay != answer {
			t.Errorf("%s: the handler gave %q, the client got %q, and a retry gets %q", key, runs, answer, replay)
		}
	}
}
