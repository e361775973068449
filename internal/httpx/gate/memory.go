package gate

import (
	"hash/maphash"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// A Memory keeps what one store last reported, and counts on from there while
// that store is out. It is bounded, and forgets the spent and the blocked last.
type Memory struct {
	began time.Time
	seed  maphash.Seed

	standings table[core.Outcome] // of the tenants that are blocked or exempt
	terms     table[*terms]       // of each policy, and of the tenants that have their own
	counters  table[counter]
	arrears   arrears

	mu     sync.Mutex // makes an update of several counters atomic, and guards the fields below
	zones  map[string]*time.Location
	permit core.Token // the latest
}

// terms are a policy as the store reported it. They are replaced, never changed.
type terms struct {
	limits   []core.Limit
	dryRun   bool
	tailored bool // for the policy's own: they are some tenant's, for want of better
}

type counter struct {
	limit.Counter
	rule  limit.Rule
	noted int64 // when the store reported it
}

// A family is a set of counters. The store, too, keeps inline limits apart.
type family uint8

const (
	namedFamily family = iota
	inlineFamily
	fallbackFamily
)

func familyOf(s *core.Subject) family {
	if len(s.Limits) > 0 {
		return inlineFamily
	}
	return namedFamily
}

// NewMemory returns a Memory that knows nothing.
func NewMemory() *Memory {
	m := &Memory{began: time.Now(), seed: maphash.MakeSeed(), zones: map[string]*time.Location{}}
	m.counters.worth = (*counter).fullness
	m.terms.worth = func(**terms, int64) float64 { return 0 }
	m.standings.worth = func(standing *core.Outcome, _ int64) float64 {
		if *standing == core.Blocked {
			return 1
		}
		return 0
	}
	return m
}

// memories holds a weak.Pointer[Memory] for each store that has gates.
var memories sync.Map

// MemoryOf returns the Memory that the gates of store share, so that a client
// which is spent on one route is known to be on the others, and after a reload.
func MemoryOf(store core.Limiter) *Memory {
	m := NewMemory()
	if !reflect.ValueOf(store).Comparable() {
		return m
	}
	pointer := weak.Make(m)
	for {
		found, loaded := memories.LoadOrStore(store, pointer)
		if !loaded {
			runtime.AddCleanup(m, func(store core.Limiter) { memories.CompareAndDelete(store, pointer) }, store)
			return m
		}
		if shared := found.(weak.Pointer[Memory]).Value(); shared != nil {
			return shared
		}
		memories.CompareAndDelete(store, found)
	}
}

func (m *Memory) now() int64 { return m.began.UnixMilli() + time.Since(m.began).Milliseconds() }

// fullness is the part of the allowance that is in use, and 1 if none is left.
func (c *counter) fullness(now int64) float64 {
	if c.Algorithm == 0 {
		return 0
	}
	if c.Closed > now || c.rule.Capacity == 0 {
		return 1
	}
	current, t := c.Counter, limit.Time{Now: now, Wall: now}
	current.Permits = slices.Clone(c.Permits)
	current.Advance(c.rule, t)
	return min(float64(current.InUse(t))/float64(c.rule.Capacity), 1)
}

// Note keeps what the store has just decided for a subject.
func (m *Memory) Note(s *core.Subject, d *core.Decision) { m.note(s, d, m.now()) }

// note runs for every request, and allocates only for what it has not seen before. It returns the time.
func (m *Memory) note(s *core.Subject, d *core.Decision, asked int64) int64 {
	m.arrears.hurry()
	now, policy := m.now(), m.policyKey(s, familyOf(s))
	m.learn(s, d, policy, now)
	for i := range d.Limits {
		status := &d.Limits[i]
		if status.Algorithm == core.Concurrency {
			continue // the permits of others are gone or renewed without our knowing
		}
		if status.Limit == 0 || isBalance(*status) {
			continue // it shows nothing of its counter, or is never counted here
		}
		latest, rule := limit.Resume(status, now)
		m.counters.update(m.counterKey(policy, s, status.Name, status.Per), now, func(c *counter) {
			// Of two calls that overlapped, the one that saw more in use came later.
			if c.noted <= asked || latest.Used >= c.Used || latest.Closed != 0 {
				*c = counter{latest, rule, now}
			}
		})
	}
	return now
}

// Learn keeps the terms and the tenant's standing that d shows, but not its counts.
func (m *Memory) Learn(s *core.Subject, d *core.Decision) {
	m.learn(s, d, m.policyKey(s, familyOf(s)), m.now())
}

func (m *Memory) learn(s *core.Subject, d *core.Decision, policy uint64, now int64) {
	tenant := m.hash(s.Tenant)
	if len(d.Limits) == 0 {
		m.learnStanding(d, policy, tenant, now)
		return
	}
	if s.Tenant != "" {
		m.standings.delete(tenant)
		if d.Tailored {
			m.terms.update(mix(policy, tenant), now, func(t **terms) { *t = (*t).updated(d) })
		} else {
			m.terms.delete(mix(policy, tenant))
		}
	}
	m.terms.update(policy, now, func(t **terms) {
		if known := *t; d.Tailored && (known != nil && len(known.limits) > 0 || excludes(d)) {
			*t = known.withDryRun(d.DryRun)
		} else {
			*t = known.updated(d)
		}
	})
}

// excludes reports whether d has a limit of 0, which must not stand in for that of other tenants.
func excludes(d *core.Decision) bool {
	return slices.ContainsFunc(d.Limits, func(s core.Status) bool { return s.Limit == 0 && !isBalance(s) })
}

func (m *Memory) learnStanding(d *core.Decision, policy, tenant uint64, now int64) {
	standing := core.Blocked // which a dry run reports as WouldRefuse
	switch d.Outcome {
	case core.Allowed, core.Refused:
		return
	case core.Exempt:
		standing = core.Exempt
	}
	m.standings.update(tenant, now, func(known *core.Outcome) { *known = standing })
	m.terms.update(policy, now, func(t **terms) { *t = (*t).withDryRun(d.DryRun) })
}

// updated returns the terms that d shows, which are t if nothing has changed.
func (t *terms) updated(d *core.Decision) *terms {
	same := t != nil && t.dryRun == d.DryRun && t.tailored == d.Tailored && len(t.limits) == len(d.Limits)
	for i := 0; same && i < len(d.Limits); i++ {
		same = t.limits[i] == limit.FromStatus(&d.Limits[i])
	}
	if same {
		return t
	}
	t = &terms{dryRun: d.DryRun, tailored: d.Tailored}
	for i := range d.Limits {
		l := limit.FromStatus(&d.Limits[i])
		l.Name, l.Unit = strings.Clone(l.Name), strings.Clone(l.Unit)
		t.limits = append(t.limits, l)
	}
	return t
}

func (t *terms) withDryRun(dryRun bool) *terms {
	switch {
	case t == nil:
		return &terms{dryRun: dryRun}
	case t.dryRun == dryRun:
		return t
	}
	return &terms{t.limits, dryRun, t.tailored}
}

// Keys are 64-bit hashes under a secret seed, so a long name takes no more room
// than a short one, and nobody can make two collide.
func (m *Memory) hash(s string) uint64 { return maphash.String(m.seed, s) }

func mix(key, part uint64) uint64 { return key*0x9E3779B97F4A7C15 + part }

func (m *Memory) policyKey(s *core.Subject, f family) uint64 { return mix(m.hash(s.Policy), uint64(f)) }

// counterKey tells counters apart as the keys of the store do.
func (m *Memory) counterKey(policy uint64, s *core.Subject, name string, per core.Per) uint64 {
	key := mix(policy, m.hash(name))
	if per == core.PerAll {
		return key
	}
	who := s.Tenant
	if per == core.PerCaller {
		key, who = mix(key, m.hash(s.Tenant)), s.Caller
	}
	if who == "" || per == core.PerAddress {
		key, who = mix(key, 1), s.Address
	}
	return mix(key, m.hash(who))
}
