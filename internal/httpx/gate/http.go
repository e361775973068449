package gate

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// The names are in net/http's canonical form, so that they can index a Header.
const (
	stateHeader  = "Ratelimit"
	policyHeader = "Ratelimit-Policy"

	maxInteger = 999_999_999_999_999 // of a structured field
)

// SetHeaders adds the decision's limits to the RateLimit and RateLimit-Policy
// headers, after any from a check further out. Of two limits with one name the
// one with less left stands, and one that is unlimited is left out. With legacy it also sets the X-RateLimit headers to
// the tightest limit.
func SetHeaders(h http.Header, d core.Decision, legacy bool) {
	if d.Limits = shown(d.Limits); len(d.Limits) == 0 {
		return
	}
	if len(h[stateHeader]) > 0 || len(h[policyHeader]) > 0 {
		addToEarlier(h, d.Limits)
	} else {
		text := make([]byte, 0, 256)
		for i := range d.Limits {
			text = append(appendState(text, &d.Limits[i]), separator...)
		}
		split := len(text)
		for i := range d.Limits {
			text = append(appendPolicy(text, &d.Limits[i]), separator...)
		}
		values := twoValues(text[:len(text)-len(separator)], split)
		h[stateHeader], h[policyHeader] = values[:1:1], values[1:]
	}
	if legacy {
		setLegacy(h, limit.Tightest(d.Limits))
	}
}

// shown returns the limits that a client is told of. They are nearly always all.
func shown(limits []core.Status) []core.Status {
	var kept []core.Status // nil until one is left out
	for i := range limits {
		switch hidden := isHidden(limits, i); {
		case hidden && kept == nil:
			kept = append(make([]core.Status, 0, len(limits)), limits[:i]...)
		case !hidden && kept != nil:
			kept = append(kept, limits[i])
		}
	}
	if kept == nil {
		return limits
	}
	return kept
}

func isHidden(limits []core.Status, i int) bool {
	for j := range limits {
		if j != i && limits[j].Name == limits[i].Name && (limit.Tighter(&limits[j], &limits[i]) || j < i && !limit.Tighter(&limits[i], &limits[j])) {
			return true
		}
	}
	return limits[i].Limit == core.Unlimited
}

// ShowRefund rewrites the items that [SetHeaders] has made of v, once its charge is taken back.
func ShowRefund(h http.Header, v *Verdict) {
	lines := slices.Clone(h[stateHeader])
	if len(lines) == 0 {
		return
	}
	for _, charged := range v.Limits {
		if charged.Algorithm == core.Concurrency || charged.Exceeded {
			continue
		}
		s := charged
		if s.Remaining += limit.Amount(&v.Charge, s.Unit); s.Remaining >= cmp.Or(s.Burst, s.Limit) {
			s.Reset = 0
		}
		lines[0] = strings.Replace(lines[0], string(appendState(nil, &charged)), string(appendState(nil, &s)), 1)
		if h.Get("X-RateLimit-Limit") == strconv.FormatInt(s.Limit, 10) && h.Get("X-RateLimit-Remaining") == strconv.FormatInt(charged.Remaining, 10) {
			h.Del("X-RateLimit-Remaining")
			setLegacy(h, &s)
		}
	}
	h[stateHeader] = lines
}

const separator = ", "

// twoValues copies text and cuts it at the separator that ends at split. This
// runs on every request, so short values and their slice take one allocation.
func twoValues(text []byte, split int) []string {
	block := new(struct {
		values [2]string
		room   [96]byte
	})
	kept := append(block.room[:0], text...)
	both := unsafe.String(&kept[0], len(kept))
	block.values = [2]string{both[:split-len(separator)], both[split:]}
	return block.values[:]
}

// appendState writes the parameters r and t of drafts up to 11, then the same
// figures as the a and w of draft 12.
func appendState(dst []byte, s *core.Status) []byte {
	dst = appendName(dst, s.Name)
	if s.Algorithm == core.Concurrency || isBalance(*s) {
		return appendNumber(appendNumber(dst, ";r=", s.Remaining), ";a=", s.Remaining)
	}
	seconds := problem.Seconds(recovery(s))
	dst = appendNumber(appendNumber(dst, ";r=", s.Remaining), ";t=", seconds)
	return appendNumber(appendNumber(dst, ";a=", s.Remaining), ";w=", seconds)
}

func appendPolicy(dst []byte, s *core.Status) []byte {
	dst = appendNumber(appendName(dst, s.Name), ";q=", s.Limit)
	switch {
	case s.Algorithm == core.Concurrency:
		return append(dst, `;qu="concurrent-requests"`...)
	case s.Unit != "":
		dst = appendName(append(dst, ";qu="...), s.Unit)
	}
	if s.Period%time.Second == 0 && !isBalance(*s) { // the window has no fractions, and a rounded one would be false
		dst = appendNumber(dst, ";w=", int64(s.Period/time.Second))
	}
	return dst
}

// appendName needs no escapes, as the names of limits and units have no quotes.
func appendName(dst []byte, name string) []byte {
	return append(append(append(dst, '"'), name...), '"')
}

func appendNumber(dst []byte, parameter string, n int64) []byte {
	return strconv.AppendInt(append(dst, parameter...), min(n, maxInteger), 10)
}

// recovery is the time until the limit is whole again or, if it refused, until
// the same request passes. So it is never later than Retry-After.
func recovery(s *core.Status) time.Duration {
	if s.Exceeded {
		return s.RetryAfter
	}
	return s.Reset
}

func setLegacy(h http.Header, s *core.Status) {
	if outer, err := strconv.ParseInt(h.Get("X-RateLimit-Remaining"), 10, 64); err == nil && outer < s.Remaining && !s.Exceeded {
		return
	}
	h.Set("X-RateLimit-Limit", strconv.FormatInt(s.Limit, 10))
	h.Set("X-RateLimit-Remaining", strconv.FormatInt(s.Remaining, 10))
	h.Set("X-RateLimit-Reset", strconv.FormatInt(problem.Seconds(recovery(s)), 10))
}

// Refusal returns the problem for a decision that does not allow its request.
func Refusal(d core.Decision) *problem.Problem {
	if d.Outcome == core.Blocked {
		return problem.New(problem.Blocked, "Waiting will not help. Ask the operator of this service.")
	}
	if d.Outcome == core.OutOfCredit {
		return outOfCredit(d)
	}
	if d.Outcome == core.NotInPlan {
		name := limit.Refuser(d.Limits)
		p := problem.New(problem.NotInPlan, fmt.Sprintf("Your plan does not include %s. Waiting will not help.", name))
		p.Limit = name
		return p
	}
	p := problem.New(problem.LimitExceeded, "").After(max(d.RetryAfter, time.Millisecond))
	for _, s := range d.Limits {
		if s.Exceeded && !slices.Contains(p.Violated, s.Name) {
			p.Violated = append(p.Violated, s.Name)
		}
	}
	p.Limit = limit.Refuser(d.Limits)
	p.Detail = fmt.Sprintf("Refused by %s. Try again in %d s.", strings.Join(p.Violated, " and "), problem.Seconds(p.RetryAfter))
	return p
}
