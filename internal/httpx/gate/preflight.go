package gate

import (
	"hash/maphash"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// AskedMethod returns the method that a CORS preflight asks leave for, or "" if
// the request does not claim to be one.
func AskedMethod(method string, h http.Header) string {
	if method != http.MethodOptions || h.Get("Origin") == "" {
		return ""
	}
	return h.Get("Access-Control-Request-Method")
}

// notInPreflights are headers that a browser never sends with a preflight.
var notInPreflights = []string{"Authorization", "Cookie", "X-Api-Key", "Content-Type", "Upgrade"}

// IsPreflight reports whether a request is a preflight as a browser sends it: with
// no body, no other method, and no credentials, which may also be in the named headers.
func IsPreflight(method, target string, h http.Header, hasBody bool, credentials []string) bool {
	if AskedMethod(method, h) == "" || hasBody || format.MethodOverrides(target, h) != nil {
		return false
	}
	for name := range h {
		same := func(other string) bool { return format.SameHeader(name, other) }
		if slices.ContainsFunc(notInPreflights, same) || slices.ContainsFunc(credentials, same) {
			return false
		}
	}
	return true
}

// SignedIn reports whether a preflight has a secret and has been identified, so that a
// handler would run as its sender. Either alone can be true of a browser's: a CDN adds
// a secret, and an address or a path gives an identity.
func SignedIn(h http.Header, identified func() bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(h)), format.IsSecret) && identified()
}

// preflightsAtOnce is how many of an address's may await their answers. Each has
// paid priceServed meanwhile, so they must leave room in the bucket.
const preflightsAtOnce = 5

// An address has a token bucket of preflightBurst, which refills in a minute. A
// preflight takes its price from there, by how much its answer shows it to be one.
const (
	preflightBurst = 100

	priceGranted = 0                       // CORS middleware allowed it, and ended it there
	priceDenied  = 1                       // it was turned away, or allowed and then given content
	priceServed  = 10                      // a handler seems to have taken it for a request
	priceUnseen  = preflightBurst / 1200.0 // a gateway check never learns which
)

// Preflights counts CORS preflights apart from every quota, in this process.
// Anyone can send one, and a handler that ignores the method will run for it.
type Preflights struct {
	began time.Time
	seed  maphash.Seed
	spent table[preflightDebt]
	turns turns
}

// A preflightDebt is the time at which an address's bucket is full again.
type preflightDebt int64

// NewPreflights returns a count in which no address has sent any.
func NewPreflights() *Preflights {
	p := &Preflights{began: time.Now(), seed: maphash.MakeSeed()}
	p.spent.worth = func(full *preflightDebt, now int64) float64 { return float64(max(int64(*full)-now, 0)) }
	return p
}

// charge takes a price from an address's bucket, or gives a negative one back. It
// reports whether the bucket held that much, and otherwise takes nothing.
func (p *Preflights) charge(address string, price float64) (held bool) {
	now := time.Since(p.began)
	p.spent.update(maphash.String(p.seed, address), int64(now), func(full *preflightDebt) {
		owed := max(time.Duration(*full)-now, 0) + time.Duration(price*float64(time.Minute/preflightBurst))
		if held = owed <= time.Minute; held {
			*full = preflightDebt(now + owed)
		}
	})
	return held
}

// Admit counts a preflight whose answer will not be seen, and reports whether it may pass.
func (p *Preflights) Admit(address string) bool { return p.charge(address, priceUnseen) }

// Serve lets next answer a preflight, of which it sees only what CORS needs, and
// gives the client only the CORS headers of that answer. If the address has none
// left, it allows nothing and reports false.
func (p *Preflights) Serve(w http.ResponseWriter, r *http.Request, address string, next http.Handler) (passed bool) {
	leave, ok := p.turns.take(r.Context(), address, preflightsAtOnce)
	defer leave()
	if !ok || !p.charge(address, priceServed) {
		w.WriteHeader(http.StatusNoContent)
		return false
	}
	paid := float64(priceServed)
	answer := &preflightWriter{client: w, header: w.Header().Clone()}
	answer.settle = func() {
		if price := answer.price(); price != paid {
			p.charge(address, price-paid)
			paid = price
		}
		leave() // a stream may never end
	}
	next.ServeHTTP(answer, barePreflight(r))
	answer.WriteHeader(http.StatusOK)
	answer.settle()
	return true
}
