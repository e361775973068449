// Package domains holds the rules of envoyproxy/ratelimit config files, and
// finds the one for a descriptor. It stands apart from the service so that
// reading a config file does not link gRPC.
package domains

import (
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// MaxName is the most bytes in the name of a domain.
const MaxName = 256

// A Set is the rules of each domain, by its name.
type Set map[string]*Level

// A Level is the rules that one entry of a descriptor is matched against. The
// zero value has none.
type Level struct {
	named     map[[2]string]*Rule // by key and value
	wildcards []*Rule             // in the order added
}

// A Rule matches one entry of a descriptor.
type Rule struct {
	Key    string
	Value  string // empty matches any; * stands for any run of bytes
	Shared bool   // all the values that match share one counter
	Limit  *Limit // for a descriptor that ends here; may be nil
	Next   Level
	Origin string // the file and line
}

// A Limit is what a rule allows.
type Limit struct {
	// Counter is how to count. Its Limit may be zero, which refuses everything.
	Counter core.Limit

	Monthly   bool // its unit is one month
	Unlimited bool
	Pooled    bool // refuses a request only if its other pooled limits do too
	Name      string
	Replaces  []string // the limits with these names do not apply beside this one
}

// An Entry is one key and value of a descriptor.
type Entry interface {
	GetKey() string
	GetValue() string
}

// Add adds a rule, unless one has the same key and value: then it returns that.
func (l *Level) Add(r *Rule) (earlier *Rule) {
	id := [2]string{r.Key, r.Value}
	if earlier := l.named[id]; earlier != nil {
		return earlier
	}
	if l.named == nil {
		l.named = map[[2]string]*Rule{}
	}
	l.named[id] = r
	if strings.Contains(r.Value, "*") {
		l.wildcards = append(l.wildcards, r)
	}
	return nil
}

// find prefers the very value, then the first wildcard, then the key alone.
func (l *Level) find(key, value string) *Rule {
	if r := l.named[[2]string{key, value}]; r != nil && value != "" {
		return r
	}
	for _, r := range l.wildcards {
		if r.Key == key && matches(r.Value, value) {
			return r
		}
	}
	return l.named[[2]string{key, ""}]
}

// matches takes a pattern with at least one star.
func matches(pattern, value string) bool {
	part, pattern, _ := strings.Cut(pattern, "*")
	value, ok := strings.CutPrefix(value, part)
	for ok {
		var more bool
		if part, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(value, part)
		}
		_, value, ok = strings.Cut(value, part)
	}
	return false
}

// Match returns the limit of a descriptor, or nil, and whose counter it spends.
// Each entry takes its best rule, and never goes back to try another.
func Match[E Entry](level *Level, entries []E) (limit *Limit, who Identity) {
	for _, e := range entries {
		rule := level.find(e.GetKey(), e.GetValue())
		if rule == nil {
			return nil, nil
		}
		value := e.GetValue()
		if rule.Shared {
			value = rule.Value
		}
		who, limit, level = append(who, [2]string{rule.Key, value}), rule.Limit, &rule.Next
	}
	return limit, who
}

// Length returns how long one of Envoy's units of time is, or zero for a name
// that is none. Its months and years are not the calendar's.
func Length(unit string) time.Duration {
	const day = 24 * time.Hour
	switch strings.ToLower(unit) {
	case "second":
		return time.Second
	case "minute":
		return time.Minute
	case "hour":
		return time.Hour
	case "day":
		return day
	case "week":
		return 7 * day
	case "month":
		return 30 * day
	case "year":
		return 365 * day
	}
	return 0
}

// Window returns the limit of n for each descriptor in a period.
func Window(name string, n int64, period time.Duration) core.Limit {
	l := core.Limit{Name: name, Limit: n, Period: period, Per: core.PerCaller}
	if period == Length("day") {
		l.Period, l.Calendar = 0, core.Day // from midnight in UTC, as in ratelimit
	}
	return l
}
