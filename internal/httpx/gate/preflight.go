package gate

import (
	"hash/maphash"
	"maps"
	"net/http"
	"slices"
	"strings"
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

// An address has a token bucket of preflightBurst, which refills in a minute. A
// preflight takes its price from there, by how much its answer shows it to be one.
const (
	preflightBurst = 100

	priceGranted = 0                       // CORS middleware allowed it
	priceDenied  = 1                       // CORS middleware or a router turned it away
	priceServed  = 10                      // a handler seems to have taken it for a request
	priceUnseen  = preflightBurst / 1200.0 // a gateway check never learns which
)

// Preflights counts CORS preflights apart from every quota, in this process.
// Anyone can send one, and a handler that ignores the method will run for it.
type Preflights struct {
	began time.Time
	seed  maphash.Seed
	spent table[preflightDebt]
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
// reports whether the bucket held that much. If not, it is emptied only under force.
func (p *Preflights) charge(address string, price float64, force bool) (held bool) {
	now := time.Since(p.began)
	p.spent.update(maphash.String(p.seed, address), int64(now), func(full *preflightDebt) {
		owed := max(time.Duration(*full)-now, 0) + time.Duration(price*float64(time.Minute/preflightBurst))
		if held = owed <= time.Minute; held || force {
			*full = preflightDebt(now + min(owed, time.Minute+priceServed*time.Minute/preflightBurst))
		}
	})
	return held
}

// Admit counts a preflight whose answer will not be seen, and reports whether it may pass.
func (p *Preflights) Admit(address string) bool { return p.charge(address, priceUnseen, false) }

// Serve lets next answer a preflight, and gives the client only the CORS headers of
// that answer. If the address has none left, it allows nothing and reports false.
func (p *Preflights) Serve(w http.ResponseWriter, r *http.Request, address string, next http.Handler) (passed bool) {
	if !p.charge(address, priceDenied, false) {
		w.WriteHeader(http.StatusNoContent)
		return false
	}
	answer := &preflightWriter{client: w, header: w.Header(), outer: maps.Clone(w.Header())}
	answer.pay = func(price float64) { p.charge(address, price-priceDenied, true) }
	next.ServeHTTP(answer, r)
	if answer.pay != nil { // a framework has answered past the writer, or will
		answer.reduce(http.StatusOK)
	}
	return true
}

// A preflightWriter keeps all but the CORS headers of an answer from the client.
type preflightWriter struct {
	client        http.ResponseWriter
	header, outer http.Header
	pay           func(price float64) // nil once the answer is judged
}

func (w *preflightWriter) Header() http.Header { return w.header }

func (w *preflightWriter) WriteHeader(status int) {
	if w.pay != nil && status >= http.StatusOK {
		w.client.WriteHeader(w.reduce(status))
	}
}

func (w *preflightWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return len(p), nil
}

func (w *preflightWriter) Flush() { w.WriteHeader(http.StatusOK) }

// reduce pays for the answer and edits its header. It returns the status to send,
// which must not tell whether the path exists.
func (w *preflightWriter) reduce(status int) int {
	h := w.header
	allowed := status < 300 && h["Access-Control-Allow-Origin"] != nil
	switch {
	case allowed && (h["Access-Control-Allow-Methods"] != nil || h["Access-Control-Allow-Headers"] != nil):
		w.pay(priceGranted)
	case status == http.StatusNoContent, status >= 400:
		w.pay(priceDenied)
	default:
		w.pay(priceServed)
	}
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		return w.outer[name] == nil && name != "Vary" && (!allowed || !strings.HasPrefix(name, "Access-Control-"))
	})
	w.header, w.pay = http.Header{}, nil // no trailers
	if allowed || status >= 500 {
		return status
	}
	return http.StatusNoContent
}
