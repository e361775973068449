package share_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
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

// withLittleRoom runs a test on a store whose counters are soon short of room.
func withLittleRoom(t *testing.T, test func(t *testing.T, s store)) {
	t.Parallel()
	midMonth := func() time.Time { return time.Date(2030, 6, 15, 0, 0, 0, 0, time.UTC) }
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
func junk(t *testing.T, s store, longer time.Duration) (count int) {
	t.Helper()
	until := time.Date(2030, 6, 15, 0, 0, 0, 0, time.UTC).Add(longer).UnixMilli()
	testkit.NoError(t, s.node.Backend.Namespace(backend.DefaultNamespace).Each(t.Context(), 0, func(key []byte, v backend.Value) bool {
		if strings.Contains(string(key), "made-up") && v.Expires > until {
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
