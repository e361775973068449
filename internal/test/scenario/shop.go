package scenario

import (
	"crypto/rand"
	"net/http"
	"testing"
)

// Shop checks the instances of a shop, which share one store.
func Shop(t *testing.T, urls ...string) {
	for _, s := range []struct {
		name string
		run  func(*testing.T, fleet)
	}{
		{"200 orders with one key run once", shopOrdersOnce},
		{"1000 quotes admit exactly 100", shopAdmitsItsQuota},
		{"1000 misses load once", shopLoadsOnce},
		{"a new price purges the catalog", shopPurges},
		{"bad requests are refused", shopRefuses},
	} {
		t.Run(s.name, func(t *testing.T) { s.run(t, newFleet(t, urls...)) })
	}
}

const anOrder = `{"sku":"valve","quantity":2}`

// newCustomer returns the header of a tenant that has not been seen before.
func newCustomer() []string { return []string{"Authorization", "Bearer " + rand.Text() + ".ann"} }

func shopOrdersOnce(t *testing.T, f fleet) {
	customer := newCustomer()
	order := post("/orders", anOrder, "Idempotency-Key", "1").with(customer...)
	all := f.start(200, order)()

	first := f.sendWhile(order, inProgress).is("201", "Idempotent-Replayed", "true").has("Location", "/orders/")
	// A duplicate's wait may run out on a loaded machine.
	if got := all.count(answer.text); got[first.body]+got[inProgress] != len(all) {
		t.Errorf("got the answers %v", got)
	}
	ran := all.count(func(a answer) string { return a.kind() + a.header.Get("Idempotent-Replayed") })["201"]
	if ran != 1 {
		t.Errorf("%d answers are not marked as replays, want 1", ran)
	}

	placed := map[string]bool{}
	for range f.urls {
		var orders []struct{ ID string }
		f.send(get("/orders", customer...)).is("200").decode(&orders)
		for _, o := range orders {
			placed[o.ID] = true
		}
	}
	// Behind a load balancer, the instance that has the order may not be asked.
	if len(placed) > 1 || len(placed) == 0 && len(f.urls) > 1 {
		t.Errorf("%d orders were placed", len(placed))
	}
	if other := f.send(order.with(newCustomer()...)).is("201"); other.body == first.body {
		t.Error("another tenant got the same order")
	}
}

func shopAdmitsItsQuota(_ *testing.T, f fleet) {
	quote := get("/quote", newCustomer()...)
	f.start(1000, quote)().are(map[string]int{"200": 100, limitExceeded: 900})
	f.send(quote).is(limitExceeded).has("Retry-After", "").has("RateLimit", `"daily";r=0`)
	f.send(quote.with(newCustomer()...)).is("200").has("RateLimit", `"daily";r=99`)
}

func shopLoadsOnce(_ *testing.T, f fleet) {
	catalog := get("/catalog?visit=" + rand.Text())
	all := f.start(1000, catalog)()
	all.are(map[string]int{"200": 1000})
	all.say(all[0].body) // each build has its own edition
	f.send(catalog.with("If-None-Match", all[0].header.Get("Etag"))).is("304").has("Cache-Status", "; hit")
}

func shopPurges(t *testing.T, f fleet) {
	catalog := get("/catalog?visit=" + rand.Text())
	for range f.urls {
		before := f.send(catalog).is("200")
		f.send(request{http.MethodPut, "/catalog/pipe", `{"cents":1300}`, newCustomer()}).is("204")
		after := f.start(len(f.urls), catalog)()
		after.say(after[0].is("200").body)
		if after[0].body == before.body {
			t.Error("the catalog was not rebuilt")
		}
		f.turn.Add(int64(len(f.urls) - 1)) // the next instance purges
	}
}

func shopRefuses(_ *testing.T, f fleet) {
	customer := newCustomer()
	f.send(post("/orders", anOrder, "Idempotency-Key", "1")).is("401")
	f.send(post("/orders", anOrder, customer...)).is(keyMissing)
	f.send(post("/orders", `{"sku":"valve","quantity":0}`, "Idempotency-Key", "1").with(customer...)).is("400")
	f.send(post("/orders", anOrder, "Idempotency-Key", "1").with(customer...)).is(keyReused)
}
