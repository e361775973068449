package conformance

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

func cacheTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"Cache/FreshStaleKeptGone":        freshStaleKeptGone,
		"Cache/ClaimLapsesUnlessRenewed":  claimLapsesUnlessRenewed,
		"Cache/OneWaiterTakesOver":        oneWaiterTakesOver,
		"Cache/InvalidationBeatsFill":     invalidationBeatsFill,
		"Cache/TagsReachStoredEntries":    tagsReachStoredEntries,
		"Cache/URLsAndPrefixesBeatFills":  urlsAndPrefixesBeatFills,
		"Cache/RefreshIsSharedByWaiters":  refreshIsSharedByWaiters,
		"Cache/EmptyValueIsStillKeptCopy": emptyValueIsStillKeptCopy,
	}
}

func (s *suite) get(lookup core.Lookup, state core.EntryState, value string) core.Entry {
	s.t.Helper()
	entry, err := s.Get(s.ctx, "page", lookup)
	s.is(err, nil)
	equal(s, "the entry", [2]string{string(entry.State), string(entry.Value)}, [2]string{string(state), value})
	return entry
}

func item(value string, tags ...string) core.Item {
	return core.Item{Value: []byte(value), TTL: time.Minute, Stale: time.Minute, Keep: time.Minute, Tags: tags}
}

func freshStaleKeptGone(s *suite) {
	s.get(core.Lookup{Peek: true}, core.Miss, "")
	token := s.get(core.Lookup{}, core.Fill, "").Token
	s.get(core.Lookup{}, core.Busy, "")
	s.is(s.Fill(s.ctx, "page", token, item("v")), nil)
	s.is(s.Fill(s.ctx, "page", token, item("again")), core.ErrNotOwner)
	s.get(core.Lookup{}, core.Hit, "v")

	s.Advance(time.Minute)
	equal(s, "a peek's token", s.get(core.Lookup{Peek: true}, core.Stale, "v").Token, 0)
	equal(s, "the first reader rebuilds", s.get(core.Lookup{}, core.Stale, "v").Token > token, true)
	equal(s, "the second reader's token", s.get(core.Lookup{Wait: forever}, core.Stale, "v").Token, 0)

	s.Advance(time.Minute)
	equal(s, "kept", s.get(core.Lookup{}, core.Fill, "v").Kept, true)
	equal(s, "kept", s.get(core.Lookup{}, core.Busy, "v").Kept, true)
	s.Advance(time.Minute)
	equal(s, "kept", s.get(core.Lookup{}, core.Fill, "").Kept, false)
}

func claimLapsesUnlessRenewed(s *suite) {
	token := s.get(core.Lookup{Fill: time.Second}, core.Fill, "").Token
	s.is(s.RenewFill(s.ctx, "page", token, time.Minute), nil)
	s.Advance(time.Minute - time.Millisecond)
	s.get(core.Lookup{}, core.Busy, "")
	s.Advance(time.Millisecond)
	s.is(s.RenewFill(s.ctx, "page", token, time.Minute), core.ErrNotOwner)
	s.is(s.Fill(s.ctx, "page", token, item("late")), core.ErrNotOwner)
	s.get(core.Lookup{}, core.Fill, "")
}

// load waits for the page, and fills it if that falls to this caller.
func (s *suite) load(lookup core.Lookup) (string, error) {
	lookup.Wait = forever
	entry, err := s.Get(s.ctx, "page", lookup)
	if entry.State == core.Fill {
		return "loaded", s.Fill(s.ctx, "page", entry.Token, item("shared"))
	}
	return string(entry.Value), err
}

func oneWaiterTakesOver(s *suite) {
	token := s.get(core.Lookup{}, core.Fill, "").Token
	answers := start(s, 20, func() (string, error) { return s.load(core.Lookup{}) })
	s.AwaitParked(20)
	s.is(s.AbandonFill(s.ctx, "page", token), nil)
	got := answers()
	equal(s, "loads and hits", [2]int{got["loaded"], got["shared"]}, [2]int{1, 19})
}

func invalidationBeatsFill(s *suite) {
	for _, overtake := range []func() error{
		func() error { return s.Invalidate(s.ctx, []string{"page"}, nil) },
		func() error { return s.Invalidate(s.ctx, nil, []string{"b"}) },
	} {
		token := s.get(core.Lookup{}, core.Fill, "").Token
		answers := start(s, 1, func() (string, error) { return s.load(core.Lookup{}) })
		s.AwaitParked(1)
		s.is(overtake(), nil)
		s.is(s.Fill(s.ctx, "page", token, item("old", "a", "b")), core.ErrNotOwner)
		equal(s, "loads by the waiter", answers()["loaded"], 1)
		s.is(s.Invalidate(s.ctx, []string{"page"}, nil), nil)
	}

	token := s.get(core.Lookup{}, core.Fill, "").Token
	s.is(s.Put(s.ctx, "page", item("new")), nil)
	s.is(s.Fill(s.ctx, "page", token, item("old")), core.ErrNotOwner)
	s.get(core.Lookup{}, core.Hit, "new")
}

func tagsReachStoredEntries(s *suite) {
	s.is(s.Put(s.ctx, "page", item("v", "a", "b")), nil)
	s.is(s.Invalidate(s.ctx, []string{"elsewhere"}, []string{"c"}), nil)
	s.get(core.Lookup{}, core.Hit, "v")
	s.is(s.Invalidate(s.ctx, nil, []string{"b"}), nil)

	token := s.get(core.Lookup{}, core.Fill, "").Token // with no kept copy
	s.is(s.Fill(s.ctx, "page", token, item("new", "b")), nil)
	s.get(core.Lookup{}, core.Hit, "new")
}

func urlsAndPrefixesBeatFills(s *suite) {
	page := item("v", format.NewPage("h", "/a/b?id=7").Tags("acme", true)...)
	for _, tag := range []string{"penstock:prefix:H/%61/", "penstock:url:h/a/b?utm_x=1&id=7", "penstock:write:acme:h/a/b?x&id=7"} {
		token := s.get(core.Lookup{}, core.Fill, "").Token
		s.is(s.Invalidate(s.ctx, nil, []string{tag}), nil)
		s.is(s.Fill(s.ctx, "page", token, page), core.ErrNotOwner)

		s.is(s.Put(s.ctx, "page", page), nil)
		s.is(s.Invalidate(s.ctx, nil, []string{"penstock:prefix:h/a/bb", "penstock:url:h/a/b?id=8", "penstock:write:globex:h/a/b?id=7"}), nil)
		s.get(core.Lookup{}, core.Hit, "v")
		s.is(s.Invalidate(s.ctx, nil, []string{tag}), nil)
	}
	s.get(core.Lookup{}, core.Fill, "")
}

func refreshIsSharedByWaiters(s *suite) {
	s.is(s.Put(s.ctx, "page", item("old")), nil)
	token := s.get(core.Lookup{Refresh: true}, core.Fill, "old").Token
	s.get(core.Lookup{}, core.Hit, "old")
	answers := start(s, 5, func() (string, error) { return s.load(core.Lookup{Refresh: true}) })
	s.AwaitParked(5)
	s.is(s.Fill(s.ctx, "page", token, item("new")), nil)
	equal(s, "waiters served", answers()["new"], 5)
}

func emptyValueIsStillKeptCopy(s *suite) {
	s.is(s.Put(s.ctx, "page", item("")), nil)
	s.Advance(2 * time.Minute)
	equal(s, "kept", s.get(core.Lookup{Peek: true}, core.Miss, "").Kept, true)
}
