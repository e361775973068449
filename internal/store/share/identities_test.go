package share_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

const quota, rate = 5, 3

var plans = catalog.Static{Policies: []core.Policy{{Name: "api", Limits: []core.Limit{
	{Name: "rate", Limit: rate, Period: time.Hour},
	{Name: "month", Limit: quota, Calendar: core.Month},
}}}}

func midMonth() time.Time { return time.Date(2030, 6, 15, 0, 0, 0, 0, time.UTC) }

// withLittleRoom runs a test on a store whose counters are soon short of room.
func withLittleRoom(t *testing.T, test func(t *testing.T, s store)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { test(t, open(t, node.Config{MaxMemory: mib / 4, Catalog: plans, Clock: midMonth})) })
	t.Run("valkey", func(t *testing.T) {
		v, cfg := startValkey(t, 0)
		cfg.Catalog, cfg.Clock = plans, midMonth
		v.Do("SETRANGE", "ballast", "40000000", "x")
		_, rest, _ := strings.Cut(v.Do("INFO", "memory"), "used_memory:")
		used, err := strconv.Atoi(strings.Fields(rest)[0])
		testkit.NoError(t, err)
		v.Do("CONFIG", "SET", "maxmemory", strconv.Itoa(used*1000/828))
		test(t, open(t, cfg))
	})
}

// invent calls send with more identities than there is room for.
func invent(t *testing.T, s store, send func(tenant string)) {
	t.Helper()
	var clients sync.WaitGroup
	for c := range 8 {
		clients.Go(func() {
			for i := range 200 {
				send(fmt.Sprintf("made-up-%d-%064d", c, i))
			}
		})
	}
	clients.Wait()
	if p := s.pool("counters"); p.OverShare == 0 || p.Full != 0 {
		t.Errorf("after the flood: %+v", p)
	}
}

// junk counts the counters of made-up identities that live longer than a time.
func junk(t *testing.T, s store, longer time.Duration) int {
	t.Helper()
	return lasting(t, s, "made-up", longer)
}

// lasting counts the keys with a word in them that live longer than a time.
func lasting(t *testing.T, s store, word string, longer time.Duration) (count int) {
	t.Helper()
	until := midMonth().Add(longer).UnixMilli()
	testkit.NoError(t, s.node.Backend.Namespace(backend.DefaultNamespace).Each(t.Context(), 0, func(key []byte, v backend.Value) bool {
		if strings.Contains(string(key), word) && v.Expires > until {
			count++
		}
		return true
	}))
	return count
}

func wantUsed(t *testing.T, s store, tenant string, want int64) {
	t.Helper()
	usage, err := s.Usage(t.Context(), core.Subject{Policy: "api", Tenant: tenant})
	testkit.NoError(t, err)
	if got := usage.Limits[1].Used; got != want {
		t.Errorf("%s has used %d of the quota, want %d", tenant, got, want)
	}
}

func TestMadeUpKeysLeaveNothingLasting(t *testing.T) {
	withLittleRoom(t, func(t *testing.T, s store) {
		limit := middleware.LimitWith(s, middleware.LimitOptions{Policy: "api", Identify: byTenant, Timeout: time.Minute})
		h := limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/signed" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))
		send := func(tenant, path string, want ...int) {
			for i, status := range want {
				if w := post(h, path, "Tenant", tenant); w.Code != status {
					t.Errorf("request %d of %s got %d %s, want %d", i, tenant, w.Code, w.Body, status)
				}
			}
		}
		send("known", "/signed", 200)
		invent(t, s, func(tenant string) { send(tenant, "/", 401) })
		if count := junk(t, s, time.Hour); count != 0 {
			t.Errorf("%d counters of made-up keys outlive the rate limit", count)
		}

		send("known", "/", 401) // which counts towards the rate, but neither uses nor resets the quota
		send("known", "/signed", 200, 429)
		send("new", "/signed", 200, 200, 200, 429)
		send("guesser", "/", 401, 401, 401, 429)
		wantUsed(t, s, "known", 2)
		wantUsed(t, s, "new", 3)
	})
}

// withRoom runs a test on stores that have no limit, whose clock stands in the middle of a month.
func withRoom(t *testing.T, test func(t *testing.T, s store)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { test(t, open(t, node.Config{Catalog: plans, Clock: midMonth})) })
	t.Run("valkey", func(t *testing.T) {
		_, cfg := startValkey(t, 0)
		cfg.Catalog, cfg.Clock = plans, midMonth
		test(t, open(t, cfg))
	})
}

func TestFailedRequestsOfMadeUpKeysLeaveNothingLasting(t *testing.T) {
	withRoom(t, func(t *testing.T, s store) {
		options := middleware.LimitOptions{
			Policy: "api", Identify: byTenant, Timeout: time.Minute,
			ChargeID: func(r *http.Request) string { return r.Header.Get("Charge") },
		}
		h := middleware.LimitWith(s, options)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			status, _ := strconv.Atoi(r.URL.Path[1:])
			w.WriteHeader(status)
		}))
		send := func(tenant string, statuses ...int) {
			for _, status := range statuses {
				post(h, fmt.Sprint("/", status), "Tenant", tenant)
			}
		}
		send("made-up-1", 403)
		send("made-up-2", 404, 404, 400)
		send("made-up-3", 404, 401)
		send("made-up-4", 502)
		post(h, "/401", "Tenant", "made-up-5", "Charge", "a")
		if count := junk(t, s, time.Hour); count != 0 {
			t.Errorf("%d counters of made-up keys outlive the rate limit", count)
		}
		wantUsed(t, s, "made-up-2", 3) // a failure counts all the same
		wantUsed(t, s, "made-up-5", 0)

		send("real-1", 404, 200)
		send("real-2", 200, 404, 403)
		send("real-3", 404, 200, 401)
		if count := lasting(t, s, "real", 300*24*time.Hour); count != 3 {
			t.Errorf("%d of 3 real quotas are kept", count)
		}
	})
}

func TestAFailedRepeatLeavesTheFirstChargeAlone(t *testing.T) {
	t.Parallel()
	var elapsed atomic.Int64
	s := open(t, node.Config{Catalog: plans, Clock: func() time.Time { return midMonth().Add(time.Duration(elapsed.Load())) }})
	status := 0
	h := middleware.LimitWith(s, middleware.LimitOptions{
		Policy: "api", Identify: byTenant, Timeout: time.Minute, ChargeID: func(*http.Request) string { return "a" },
	})(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
	for _, status = range []int{200, 401, 404} {
		post(h, "/", "Tenant", "real")
		elapsed.Add(int64(time.Second))
	}
	elapsed.Add(int64(2 * time.Hour))
	wantUsed(t, s, "real", 1)
}

func TestHangingUpHidesNeitherAMadeUpKeyNorWork(t *testing.T) {
	t.Parallel()
	s := open(t, node.Config{Catalog: plans, Clock: midMonth})
	limit := middleware.LimitWith(s, middleware.LimitOptions{Policy: "api", Identify: byTenant, Timeout: time.Minute})
	for _, tenant := range []string{"made-up", "real"} {
		ctx, hangUp := context.WithCancel(t.Context())
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
		r.Header.Set("Tenant", tenant)
		limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { // as the proxy answers
			if hangUp(); tenant == "made-up" && r.Context().Err() == nil {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			<-r.Context().Done()
			w.WriteHeader(http.StatusBadGateway)
		})).ServeHTTP(httptest.NewRecorder(), r)
	}
	if madeUp, kept := junk(t, s, time.Hour), lasting(t, s, "real", time.Hour); madeUp != 0 || kept != 1 {
		t.Errorf("%d made-up quotas last, and %d real ones", madeUp, kept)
	}
}

func TestAGatewayCheckKeepsTotalsByUse(t *testing.T) {
	t.Parallel()
	s := open(t, node.Config{Clock: midMonth, Catalog: catalog.Static{Policies: []core.Policy{
		{Name: "api", Limits: []core.Limit{{Name: "month", Limit: 100, Calendar: core.Month}}},
	}}})
	for tenant, checks := range map[string]int{"made-up": 2, "real": 20} {
		for range checks {
			_, err := s.Check(t.Context(), core.Subject{Policy: "api", Tenant: tenant}, core.Charge{Unverified: true})
			testkit.NoError(t, err)
		}
	}
	const day = 24 * time.Hour
	if junk(t, s, 40*day) != 1 || junk(t, s, 50*day) != 0 || lasting(t, s, "real", 300*day) != 1 {
		t.Error("two requests should leave a total for a month, and twenty for a year")
	}
}

func TestAFloodOfLimitKeysLeavesRoomForQuotas(t *testing.T) {
	t.Parallel()
	s := open(t, node.Config{MaxMemory: mib / 4, Catalog: plans, Clock: midMonth})
	write := writers(t, s)["counters"]
	flood(t, func(i int) error { return write(i, 100) })
	testkit.NoError(t, write(0, 100)) // a key that exists goes on counting
	_, err := s.Check(t.Context(), core.Subject{Policy: "api", Tenant: "real"}, core.Charge{})
	testkit.NoError(t, err)
	if lasting(t, s, "real", time.Hour) != 1 {
		t.Error("the quota of a new customer is not in the store")
	}
}

func TestAGatewayCheckOutlastsMadeUpKeys(t *testing.T) {
	withLittleRoom(t, func(t *testing.T, s store) {
		check := func(tenant string, want ...core.Outcome) {
			for i, outcome := range want {
				d, err := s.Check(t.Context(), core.Subject{Policy: "api", Tenant: tenant}, core.Charge{Unverified: true})
				if err != nil || d.Outcome != outcome {
					t.Errorf("check %d of %s: %s, %v; want %s", i, tenant, d.Outcome, err, outcome)
				}
			}
		}
		check("known", core.Allowed, core.Allowed)
		invent(t, s, func(tenant string) { check(tenant, core.Allowed) })
		if count := junk(t, s, 17*24*time.Hour); count != 0 {
			t.Errorf("%d counters of made-up keys outlive the month", count)
		}
		check("known", core.Allowed, core.Refused)
		check("new", core.Allowed, core.Allowed, core.Allowed, core.Refused)

		stored := false
		testkit.NoError(t, s.node.Backend.Namespace(backend.DefaultNamespace).Each(t.Context(), 0, func(key []byte, _ backend.Value) bool {
			stored = stored || string(key) == "penstock:quota:{new}:api:month"
			return true
		}))
		if !stored {
			t.Error("the quota of a customer who came back is not in the store")
		}
	})
}
