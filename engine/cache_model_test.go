package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
)

// A load is one claim on the model's key, and what was purged since it began.
type load struct {
	token  core.Token
	until  time.Time // when the claim lapses
	purged []string
	item   core.Item
	filled time.Time
}

func (l *load) outdated() bool {
	return slices.ContainsFunc(l.item.Tags, func(tag string) bool { return slices.Contains(l.purged, tag) })
}

// A cacheModel predicts every answer of the engine for one key.
type cacheModel struct {
	t              *testing.T
	engine         *engine.Engine
	random         *rand.Rand
	loads          []*load
	filler, stored *load
	seen           map[core.EntryState]int
}

func TestRandomFillsAndPurgesAgreeWithAModel(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := cacheModel{t: t, engine: openAt(t, ""), random: rand.New(rand.NewPCG(seed, 0)), seen: map[core.EntryState]int{}}
				steps := []func(){m.get, m.get, m.get, m.fill, m.fill, m.abandon, m.purge, m.sleep, m.sleep}
				for range 1000 {
					if m.filler != nil && !time.Now().Before(m.filler.until) {
						m.filler = nil
					}
					steps[m.random.IntN(len(steps))]()
				}
				if len(m.seen) != 4 {
					t.Errorf("the run met only %v", m.seen)
				}
			})
		})
	}
}

func (m *cacheModel) span() time.Duration { return time.Duration(1+m.random.IntN(4)) * time.Second }
func (m *cacheModel) tag() string         { return fmt.Sprint("tag", m.random.IntN(3)) }
func (m *cacheModel) sleep()              { time.Sleep(time.Second) }

// expected returns what a reader should get, apart from its token.
func (m *cacheModel) expected() core.Entry {
	want := core.Entry{State: core.Fill}
	if m.filler != nil {
		want.State = core.Busy
	}
	if m.stored == nil || m.stored.outdated() {
		return want
	}
	switch item, age := m.stored.item, time.Since(m.stored.filled); {
	case age < item.TTL:
		return core.Entry{State: core.Hit, Value: item.Value}
	case age < item.TTL+item.Stale:
		return core.Entry{State: core.Stale, Value: item.Value}
	case age < item.TTL+item.Stale+item.Keep:
		want.Value, want.Kept = item.Value, true
	}
	return want
}

func (m *cacheModel) get() {
	want, lock := m.expected(), m.span()
	claims := want.State != core.Hit && m.filler == nil
	got, err := m.engine.Get(m.t.Context(), "page", core.Lookup{Fill: lock})
	if err != nil || got.State != want.State || got.Kept != want.Kept || !slices.Equal(got.Value, want.Value) || claims != (got.Token != 0) {
		m.t.Fatalf("got %+v, %v; want %+v, with a token: %v", got, err, want, claims)
	}
	if m.seen[got.State]++; claims {
		m.filler = &load{token: got.Token, until: time.Now().Add(lock)}
		m.loads = append(m.loads, m.filler)
	}
}

// end has one of the last two loads call the engine, which must accept only the
// live one. It returns that load if the engine did.
func (m *cacheModel) end(call func(*load) (acceptable bool, err error)) *load {
	if len(m.loads) == 0 {
		return nil
	}
	l := m.loads[max(len(m.loads)-1-m.random.IntN(2), 0)]
	acceptable, err := call(l)
	if l == m.filler {
		m.filler = nil
		if acceptable {
			if err != nil {
				m.t.Fatalf("the live token was refused: %v", err)
			}
			return l
		}
	}
	if !errors.Is(err, core.ErrNotOwner) {
		m.t.Fatalf("a token that was over or outdated got %v", err)
	}
	return nil
}

func (m *cacheModel) fill() {
	item := core.Item{Value: fmt.Append(nil, m.random.Int()), Tags: []string{m.tag()}, TTL: m.span(), Stale: m.span(), Keep: m.span()}
	if l := m.end(func(l *load) (bool, error) {
		return !slices.Contains(l.purged, item.Tags[0]), m.engine.Fill(m.t.Context(), "page", l.token, item)
	}); l != nil {
		l.item, l.filled, m.stored = item, time.Now(), l
	}
}

func (m *cacheModel) abandon() {
	m.end(func(l *load) (bool, error) { return true, m.engine.AbandonFill(m.t.Context(), "page", l.token) })
}

func (m *cacheModel) purge() {
	var keys, tags []string
	if m.random.IntN(4) == 0 {
		keys, m.filler, m.stored = []string{"page"}, nil, nil
	} else {
		tags = []string{m.tag()}
	}
	for _, l := range m.loads {
		l.purged = append(l.purged, tags...)
	}
	if err := m.engine.Invalidate(m.t.Context(), keys, tags); err != nil {
		m.t.Fatal(err)
	}
}
