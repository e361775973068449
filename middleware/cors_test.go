package middleware_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/rs/cors"

	"github.com/penstock-gateway/penstock/middleware"
)

func TestOuterCORSCoversHitsReplaysAndRefusals(t *testing.T) {
	outer := cors.New(cors.Options{
		AllowedOrigins: []string{"https://a.test", "https://b.test"}, AllowCredentials: true, ExposedHeaders: []string{"Retry-After"},
	})
	for _, method := range []string{"GET", "POST"} {
		for _, origins := range [][]string{{"https://a.test", "https://b.test", "https://other.test"}, {"https://other.test", "", "https://a.test"}} {
			store, runs := newStore(t), 0
			page := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { runs++; fmt.Fprint(w, "page") })
			stored := middleware.Cache(store, time.Hour)(middleware.Idempotency(store)(page))
			h := outer.Handler(limited(store, limitOptions{Limits: hourly(6)}, stored))
			for round, status := range []int{200, 200, 429} {
				before := runs
				for _, origin := range origins {
					w := send(h, request(method, "/", "", "Origin", origin, "Idempotency-Key", fmt.Sprint(status)))
					want := []string{origin, "true", "Retry-After"}
					if origin == "" || origin == "https://other.test" {
						want = nil
					}
					got := w.Header()
					said := slices.Concat(got["Access-Control-Allow-Origin"], got["Access-Control-Allow-Credentials"], got["Access-Control-Expose-Headers"])
					if w.Code != status || !slices.Equal(said, want) || got.Get("Vary") != "Origin" {
						t.Errorf("%s from %q, round %d: %d with %v", method, origin, round, w.Code, got)
					}
				}
				if round > 0 && runs != before {
					t.Errorf("%s ran again in round %d", method, round)
				}
			}
		}
	}
}
