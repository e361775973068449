package manual_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

// These tests hold the Go examples of the README and the middleware guides, word for word.

func TestOneLineForEachJob(t *testing.T) {
	store, mux := openStore(t, core.Policy{Name: "api", Limits: []core.Limit{{Name: "rate", Limit: 1, Period: time.Hour}}}), http.NewServeMux()
	createOrder, search, listCatalog := numbered(), numbered(), numbered()

	mux.Handle("POST /orders", middleware.Idempotency(store)(createOrder))
	mux.Handle("GET /search", middleware.Limit(store, "api")(search))
	mux.Handle("GET /catalog", middleware.Cache(store, 30*time.Second)(listCatalog))

	expect(t, mux, "POST /orders", "200 run 1", "200 run 1")
	expect(t, mux, "GET /search", "200 run 1", "429")
	expect(t, mux, "GET /catalog", "200 run 1", "200 run 1")
}

func TestDialingAServer(t *testing.T) {
	config := testkit.WriteFile(t, "penstock.yaml", "policies: {api: {limits: [{name: rate, limit: 1000, period: 1h}]}}\ntenants: {acme: {blocked: true}}")
	ctx, address := t.Context(), testkit.Serve(t, "--memory", "--config", config).RESP
	createOrder, listCatalog, tenant := numbered(), numbered(), "globex"
	authenticate := middleware.Identify(func(*http.Request) (string, string) { return tenant, "" })

	store, err := penstock.Dial(ctx, address)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	mux := http.NewServeMux()
	mux.Handle("POST /orders", middleware.Idempotency(store)(createOrder))
	mux.Handle("GET /catalog", middleware.Cache(store, 30*time.Second)(listCatalog))
	handler := authenticate(middleware.Limit(store, "api")(mux))

	// A loaded machine can exceed the default timeouts, which looks like an outage.
	testkit.Eventually(t, "an order", func() bool { return send(handler, "POST /orders") == "200 run 1" })
	testkit.Eventually(t, "its replay", func() bool { return send(handler, "POST /orders") == "200 run 1" })
	tenant = "acme"
	testkit.Eventually(t, "a refusal", func() bool { return strings.HasPrefix(send(handler, "GET /catalog"), "403") })
}

func TestIdentifyingTheCaller(t *testing.T) {
	type userKey struct{}

	identify := middleware.Identify(middleware.By(
		middleware.FromHeader("X-Tenant-Id"), // verified by your gateway
		middleware.FromContext(userKey{}),    // set by your authentication
	))

	expect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("X-Tenant-Id", "acme")
		identify(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			tenant, caller := middleware.Identity(r.Context())
			fmt.Fprint(w, tenant, "/", caller)
		})).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, "ann")))
	}), "GET /", "200 acme/ann")
}

func TestRecoveringFromAnUnknownOutcome(t *testing.T) {
	store, mux, payments := openStore(t), http.NewServeMux(), map[[3]string]bool{}
	alreadyPaid := func(tenant, caller, key string) bool { return payments[[3]string{tenant, caller, key}] }
	insertPayment := func(tenant, caller, key string) {
		payments[[3]string{tenant, caller, key}] = true
		panic("died after the commit")
	}

	pay := func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		tenant, caller := middleware.Identity(ctx)
		key := middleware.IdempotencyKey(ctx)
		if middleware.Attempt(ctx) == 1 || !alreadyPaid(tenant, caller, key) {
			insertPayment(tenant, caller, key)
		}
		w.WriteHeader(http.StatusCreated)
	}
	once := middleware.IdempotencyWith(store, middleware.IdempotencyOptions{OnUnknown: core.Retry})
	mux.Handle("POST /payments", once(http.HandlerFunc(pay)))

	expect(t, mux, "POST /payments", "died after the commit", "201")
}

func TestReceivingAWebhook(t *testing.T) {
	store, mux, handleEvent := openStore(t), http.NewServeMux(), numbered()
	verifySignature := func(next http.Handler) http.Handler { return next }

	once := middleware.IdempotencyWith(store, middleware.IdempotencyOptions{
		Key:           middleware.KeyFromJSON("/id"),
		Required:      true,
		NoFingerprint: true,
		ShouldStore:   middleware.StoreSuccess,
		Retention:     7 * 24 * time.Hour,
		Identify:      func(*http.Request) (tenant, caller string) { return "", "payment-provider" },
	})
	mux.Handle("POST /webhook", verifySignature(once(handleEvent)))

	expect(t, mux, `POST /webhook {"id":"a","try":1}`, "200 run 1")
	expect(t, mux, `POST /webhook {"id":"a","try":2}`, "200 run 1")
	expect(t, mux, `POST /webhook {"id":"b"}`, "200 run 2")
}

func TestInlineLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := openStore(t)

		limit := middleware.LimitWith(store, middleware.LimitOptions{
			Policy: "search", // names the counters
			Limits: []core.Limit{{Algorithm: core.TokenBucket, Limit: 20, Period: time.Minute, Burst: 2}},
		})

		expect(t, limit(numbered()), "GET /", "200", "200", "429")
	})
}

func TestMeteringTokens(t *testing.T) {
	store := openStore(t, core.Policy{Name: "llm", Limits: []core.Limit{{Name: "tokens", Unit: "tokens", Limit: 700, Period: time.Hour}}})
	mux := http.NewServeMux()
	complete := func(http.ResponseWriter, *http.Request) int64 { return 150 }

	meter := middleware.LimitWith(store, middleware.LimitOptions{
		Policy: "llm", // has a limit with the unit "tokens"
		Units:  func(*http.Request) map[string]int64 { return map[string]int64{"tokens": 500} },
	})
	mux.Handle("POST /complete", meter(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		used := complete(w, r)
		middleware.ReportUsage(r.Context(), "tokens", used) // the unit "" corrects the cost
	})))

	expect(t, mux, "POST /complete", "200", "200", "429")
}

func TestOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := openStore(t)

		shed := middleware.Shed(200)
		reserve := middleware.Reserve(store, middleware.ReserveOptions{
			Capacity: 1000,
			Share:    0.2,
			Critical: func(r *http.Request) bool { return r.URL.Path == "/payments" },
		})

		done := make(chan struct{})
		defer synctest.Wait()
		defer close(done)
		slow := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-done })
		for range 800 {
			go send(shed(slow), "GET /reports")
			go send(reserve(slow), "GET /reports")
		}
		synctest.Wait()
		for _, handler := range []http.Handler{shed(numbered()), reserve(numbered())} {
			expect(t, handler, "GET /reports", "503")
			expect(t, handler, "POST /payments", "200")
		}
	})
}

func TestServingStalePages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := openStore(t)

		cache := middleware.CacheWith(store, middleware.CacheOptions{
			TTL:                  30 * time.Second,
			StaleWhileRevalidate: 5 * time.Minute,
			StaleIfError:         time.Hour,
		})

		expect(t, cache(numbered()), "GET /", "200 run 1")
		time.Sleep(10 * time.Minute)
		broken := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
		expect(t, cache(broken), "GET /", "200 run 1")
	})
}

func TestInvalidatingByTag(t *testing.T) {
	ctx, store, mux, page := t.Context(), openStore(t), http.NewServeMux(), numbered()
	mux.Handle("GET /products/{id}", middleware.Cache(store, time.Hour)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		middleware.CacheTag(r.Context(), "products", "product:"+r.PathValue("id"))
		page.ServeHTTP(w, r)
	})))
	expect(t, mux, "GET /products/7", "200 run 1", "200 run 1")

	err := middleware.InvalidateTags(ctx, store, "product:7")
	if err != nil {
		t.Fatal(err)
	}
	expect(t, mux, "GET /products/7", "200 run 2")
}

func TestCachingValues(t *testing.T) {
	type Product struct{ ID string }
	ctx, store, id := t.Context(), openStore(t), "7"
	loadProduct := func(_ context.Context, id string) (Product, error) { return Product{id}, nil }

	products := middleware.NewValues[Product](store, middleware.ValueOptions{TTL: time.Minute})

	product, err := products.GetOrCreate(ctx, "product:"+id, func(ctx context.Context) (Product, error) {
		middleware.CacheTag(ctx, "products")
		return loadProduct(ctx, id)
	})

	cached := testkit.Must(products.GetOrCreate(ctx, "product:7", func(context.Context) (Product, error) { return Product{}, nil }))
	if err != nil || product.ID != "7" || cached != product {
		t.Errorf("got %v and then %v: %v", product, cached, err)
	}
}

func openStore(t *testing.T, policies ...core.Policy) *engine.Engine {
	t.Helper()
	store := testkit.Must(engine.Open("", engine.WithPolicies(policies...)))
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// numbered answers with how often it has run.
func numbered() http.Handler {
	runs := 0
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		runs++
		fmt.Fprint(w, "run ", runs)
	})
}

// send takes "METHOD PATH [BODY]" and returns "STATUS BODY", or the handler's panic.
// Every request has the same idempotency key.
func send(handler http.Handler, request string) (response string) {
	defer func() {
		if cause := recover(); cause != nil {
			response = fmt.Sprint(cause)
		}
	}()
	method, rest, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(rest, " ")
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Idempotency-Key", "pay-42")
	handler.ServeHTTP(w, r)
	return fmt.Sprint(w.Code, " ", w.Body)
}

// expect sends a request once for each response, given by how it begins.
func expect(t *testing.T, handler http.Handler, request string, responses ...string) {
	t.Helper()
	for _, want := range responses {
		if got := send(handler, request); !strings.HasPrefix(got, want) {
			t.Errorf("%s got %q, want %q", request, got, want)
		}
	}
}
