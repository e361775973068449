package middleware_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

func TestLockSerialisesEachResource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, mux := newStore(t), http.NewServeMux()
		locked := middleware.Lock(store, "order:{id}")(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if _, err := store.Acquire(r.Context(), "order:"+r.PathValue("id"), core.Lease{TTL: time.Second}); !errors.Is(err, core.ErrHeld) || middleware.Fence(r.Context()) == 0 {
				t.Errorf("the handler ran without its lock: %v", err)
			}
			if r.URL.RawQuery == "panic" {
				panic("handler")
			}
			time.Sleep(11 * time.Second)
		}))
		mux.Handle("/orders/{id}", recovering(middleware.Idempotency(store)(locked)))
		mux.Handle("/other", locked)
		status := func(target, key string) func() int {
			defer synctest.Wait()
			return inBackground(func() int { return send(mux, request("POST", target, "", "Idempotency-Key", key)).Code })
		}

		first, other := status("/orders/1", "a"), status("/orders/2", "b")
		wantProblem(t, send(mux, request("POST", "/orders/1", "", "Idempotency-Key", "c")), problem.ResourceBusy)
		retry := status("/orders/1", "c")
		if got := [...]int{first(), other(), retry(), status("/orders/1?panic", "d")(), status("/orders/1", "e")()}; got != [...]int{200, 200, 200, 500, 200} {
			t.Errorf("got the statuses %v", got)
		}
		wantProblem(t, send(mux, request("GET", "/other", "")), problem.Misconfigured)
		store.Close()
		wantProblem(t, send(mux, request("GET", "/orders/1", "")), problem.Unavailable)
	})
}

func TestLockCoversEverySpelling(t *testing.T) {
	var vectors struct {
		Spellings []struct {
			Plain  string
			Values []string
		}
	}
	data, err := os.ReadFile("../internal/httpx/format/testdata/locks.json")
	if err = errors.Join(err, json.Unmarshal(data, &vectors)); err != nil || len(vectors.Spellings) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	store := newStore(t)
	for _, v := range vectors.Spellings {
		handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			for _, id := range []string{v.Plain, r.PathValue("from"), r.PathValue("to")} {
				if _, err := store.Acquire(r.Context(), "account:"+id, core.Lease{TTL: time.Second}); !errors.Is(err, core.ErrHeld) {
					t.Errorf("%s ran without the lock on %q: %v", r.URL, id, err)
				}
			}
		})
		mux := http.NewServeMux()
		mux.Handle("/{from}/{to}", middleware.Lock(store, "account:{from}")(middleware.Lock(store, "account:{to}")(handler)))
		for _, value := range v.Values {
			target := "/" + url.PathEscape(value) + "/" + url.PathEscape(v.Values[0])
			if got := send(mux, request("POST", target, "")).Code; got != http.StatusOK {
				t.Errorf("%s got %d", target, got)
			}
		}
	}
}

func TestLockRefusesWrongKeys(t *testing.T) {
	for _, key := range []string{"", "a{", "a}", "{}", "{a{b}}", "{a}}"} {
		if err := (middleware.LockOptions{Key: key}).Validate(); !errors.Is(err, core.ErrInvalid) {
			t.Errorf("%q: got %v", key, err)
		}
	}
}
