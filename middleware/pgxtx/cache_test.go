//go:build unix

package pgxtx_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

func TestAPageFilledBeforeTheCommitIsInvalidated(t *testing.T) {
	client := testkit.Must(penstock.Dial(t.Context(), testkit.Serve(t, "--memory").RESP, penstock.WithTimeout(testkit.Timeout)))
	defer client.Close()
	eachDriver(t, func(r *rig) {
		store := core.Cache(client)
		if r.pgx {
			store = newStore(r)
		}
		cache := middleware.CacheWith(store, middleware.CacheOptions{TTL: time.Hour, Tags: []string{"payments"}, Timeout: testkit.Timeout})
		page := cache(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, r.pg.Query("SELECT count(*) FROM payments"))
		}))
		count := func() string {
			w := httptest.NewRecorder()
			page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/payments", nil))
			return w.Body.String()
		}
		byTag := func(w http.ResponseWriter, req *http.Request) {
			r.pay(w, req)
			testkit.NoError(r, middleware.InvalidateTags(req.Context(), store, "payments"))
		}
		for paid, write := range []http.HandlerFunc{byTag, cache(http.HandlerFunc(r.pay)).ServeHTTP} {
			h := r.instance(pool{}, options{}, func(w http.ResponseWriter, req *http.Request) {
				write(w, req)
				r.is(count(), fmt.Sprint(paid))
			})
			r.is(post(h, fmt.Sprint(paid), ""), "201")
			r.is(count(), fmt.Sprint(paid+1))
		}
	})
}
