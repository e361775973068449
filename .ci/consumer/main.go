// This program is built by .ci/ship in a module of its own, as a user's is.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

func main() {
	store, err := engine.Open("", engine.WithPolicies(core.Policy{
		Name: "api", Limits: []core.Limit{{Name: "rate", Algorithm: core.TokenBucket, Limit: 4, Period: time.Hour}},
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	runs := 0
	count := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		runs++
		fmt.Fprint(w, runs)
	})
	mux := http.NewServeMux()
	mux.Handle("POST /", middleware.Idempotency(store)(count))
	mux.Handle("GET /", middleware.Cache(store, time.Hour)(count))
	handler := middleware.Limit(store, "api")(mux)

	for _, method := range []string{"POST", "POST", "GET", "GET", "GET"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/", nil)
		r.Header.Set("Idempotency-Key", "1")
		handler.ServeHTTP(w, r)
		fmt.Print(w.Code, " ")
	}
	fmt.Println("after", runs, "runs")
}
