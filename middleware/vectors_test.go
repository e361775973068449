package middleware_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"testing"
	"testing/synctest"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

// sharedVectors reads the cases that the .NET middleware must pass too.
func sharedVectors(t *testing.T) (v struct {
	JSONKeys []struct{ Pointer, Body, Key, Problem string } `json:"json_keys"`
	Shed     []struct {
		Capacity int
		Slots    []int // from the lowest priority up
	}
	Reserve []struct {
		Capacity   int64
		Share      float64
		Unreserved int
	}
},
) {
	t.Helper()
	text, err := os.ReadFile("../internal/httpx/format/testdata/middleware.json")
	if err == nil {
		err = json.Unmarshal(text, &v)
	}
	if err != nil || len(v.JSONKeys)*len(v.Shed)*len(v.Reserve) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	return v
}

func TestVectorsOfKeysInJSON(t *testing.T) {
	echoKey := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, middleware.IdempotencyKey(r.Context()))
	})
	store := newStore(t)
	for _, v := range sharedVectors(t).JSONKeys {
		options := middleware.IdempotencyOptions{Key: middleware.KeyFromJSON(v.Pointer), Required: true}
		w := post(middleware.IdempotencyWith(store, options)(echoKey), "unused", v.Body)
		if v.Problem != "" {
			wantProblem(t, w, problem.Type("urn:penstock:problem:"+v.Problem))
		} else if got := w.Body.String(); got != v.Key {
			t.Errorf("%s of %s is %s, want %s", v.Pointer, v.Body, got, v.Key)
		}
	}
}

func TestVectorsOfOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		vectors, store := sharedVectors(t), newStore(t)
		for _, v := range vectors.Shed {
			for i, slots := range v.Slots {
				rank := func(*http.Request) middleware.Priority { return middleware.PriorityLow + middleware.Priority(i) }
				wantCount(t, occupy(middleware.ShedWith(middleware.ShedOptions{Capacity: v.Capacity, Priority: rank})(sleeper), 20)(), slots)
			}
		}
		for _, v := range vectors.Reserve {
			options := middleware.ReserveOptions{Capacity: v.Capacity, Share: v.Share, Critical: func(*http.Request) bool { return false }}
			wantCount(t, occupy(middleware.Reserve(store, options)(sleeper), 20)(), v.Unreserved)
		}
	})
}
