package streams_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var key = []byte("jobs")

// A store is a transaction over one stream, with a clock and a journal in view.
type store struct {
	*testing.T
	now     int64
	full    bool
	stream  collection.Object
	journal [][]byte
}

func newStore(t *testing.T, groups ...string) *store {
	s := &store{T: t, now: 1_000_000}
	for _, name := range groups {
		s.check(streams.CreateGroup(s, key, name, collection.ID{}, collection.UnknownReads))
	}
	return s
}

func (s *store) Now() int64      { return s.now }
func (s *store) Wall() int64     { return s.now }
func (s *store) Scratch() []byte { return nil }

func (s *store) Admit(_ []byte, kind backend.Kind, _ backend.Durability) error {
	if s.full && kind != backend.None {
		return core.ErrFull
	}
	return nil
}

func (s *store) Object([]byte) (collection.Object, backend.Value) {
	if s.stream == nil {
		return nil, backend.Value{}
	}
	return s.stream, backend.Value{Kind: backend.Stream}
}

func (s *store) Patch(_ []byte, kind backend.Kind, effect []byte) {
	if s.stream == nil {
		s.stream = collection.New(kind)
	}
	s.check(s.stream.Apply(effect))
	s.journal = append(s.journal, effect)
}

func (s *store) check(err error) {
	if err != nil {
		s.Helper()
		s.Fatal(err)
	}
}

func (s *store) add(delay int64) collection.ID {
	id, err := streams.Add(s, key, streams.Addition{Fields: [][]byte{{'f'}, {'v'}}, Delay: delay})
	s.check(err)
	return id
}

func (s *store) group(name string) streams.Group {
	g, err := streams.OpenGroup(s, key, name)
	s.check(err)
	return g
}

func (s *store) read(group string, r streams.Reading) (ids []collection.ID) {
	batch, err := s.group(group).Read(r)
	s.check(err)
	for _, d := range batch {
		ids = append(ids, d.ID)
	}
	return ids
}

func (s *store) wantRead(group string, want ...collection.ID) {
	s.Helper()
	if got := s.read(group, streams.Reading{Consumer: "c"}); !slices.Equal(got, want) {
		s.Fatalf("%s read %v, want %v", group, got, want)
	}
}

// restart replaces the stream with what a snapshot would bring back.
func (s *store) restart() {
	saved := collection.New(backend.Stream)
	s.stream.Save(func(effect []byte) { s.check(saved.Apply(effect)) })
	s.stream = saved
}

// describe spells out all that can be learnt of a stream.
func describe(o collection.Object) (lines []string) {
	s := o.(*collection.Stream)
	say := func(parts ...any) { lines = append(lines, fmt.Sprintln(parts...)) }
	say(s.History(), s.Size(), slices.Collect(s.Range(collection.ID{}, collection.MaxID(), false)))
	for g := range s.Groups() {
		say(g.Name, g.Delivered, g.Reads, g.Lag(), g.PendingCount(), slices.Collect(g.Ready(math.MaxInt64)))
		for c := range g.Consumers() {
			say(c.Name, c.Seen, c.Active)
			for p := range c.PendingFrom(collection.ID{}) {
				say(p.ID, p.Owner.Name, p.DeliveredAt, p.Deliveries, g.Pending(p.ID) == p)
			}
		}
	}
	return lines
}

func TestOvertakenEntryReachesEveryGroupWhenDue(t *testing.T) {
	s := newStore(t, "a", "b")
	late, soon, prompt := s.add(500), s.add(100), s.add(0)
	s.wantRead("a", prompt)
	s.restart()
	if wake := s.group("a").Wake(); wake != s.now+100 {
		t.Errorf("wake in %d ms, want 100", wake-s.now)
	}
	s.now += 99
	s.wantRead("a")
	s.now++
	s.wantRead("a", soon)
	s.now += 400
	s.wantRead("a", late)
	s.wantRead("b", soon, late, prompt)
	if wake := s.group("a").Wake(); wake != math.MaxInt64 {
		t.Errorf("wake at %d with nothing held", wake)
	}
}

func TestDelayedEntriesCostDeliveryNothing(t *testing.T) {
	journalled := func(delayed int) int {
		s := newStore(t, "g")
		for range delayed {
			s.add(math.MaxInt64)
		}
		s.now++
		id, before := s.add(0), len(s.journal)
		s.wantRead("g", id)
		s.wantRead("g")
		return len(slices.Concat(s.journal[before:]...))
	}
	// The count of entries read does not include those that are held.
	if none, many := journalled(0), journalled(10_000); none != many {
		t.Errorf("a read journals %d bytes behind delayed entries, %d without", many, none)
	}
}

func TestFullStoreStillDrains(t *testing.T) {
	s := newStore(t, "g")
	id := s.add(0)
	s.full = true
	if _, err := streams.Add(s, key, streams.Addition{Fields: [][]byte{{'f'}, {'v'}}}); !errors.Is(err, core.ErrFull) {
		t.Errorf("Add: %v, want ErrFull", err)
	}
	s.wantRead("g", id)
	acked, err := s.group("g").Ack(id, id)
	s.check(err)
	deleted, err := streams.Delete(s, key, id, id)
	s.check(err)
	if acked != 1 || deleted != 1 {
		t.Errorf("acknowledged %d and deleted %d, want 1 and 1", acked, deleted)
	}
}

func TestByteLimitEndsABatch(t *testing.T) {
	s := newStore(t, "g")
	ids := []collection.ID{s.add(0), s.add(0), s.add(0)}
	if got := s.read("g", streams.Reading{Bytes: 21}); !slices.Equal(got, ids[:2]) {
		t.Errorf("read %v, want %v", got, ids[:2])
	}
	s.wantRead("g", ids[2])

	claim := streams.Claim{Consumer: "other", Bytes: 21}
	found, err := s.group("g").AutoClaim(claim, collection.ID{}, 10)
	s.check(err)
	named, err := s.group("g").Claim(claim, ids...)
	s.check(err)
	if len(found.Entries) != 2 || found.Next != ids[2] || len(named.Entries) != 2 || s.group("g").Pending(ids[2]).Owner.Name != "c" {
		t.Errorf("claimed %v and %v, want the first two each time", found, named)
	}
}

func TestSaveSplitsLongPendingLists(t *testing.T) {
	s := newStore(t, "a", strings.Repeat("b", 100_000))
	for range 6000 {
		s.add(0)
	}
	for _, group := range []string{"a", strings.Repeat("b", 100_000)} {
		s.read(group, streams.Reading{Consumer: "one", Count: 100})
		s.read(group, streams.Reading{Consumer: "two"})
	}
	want := describe(s.stream)
	if s.restart(); !slices.Equal(want, describe(s.stream)) {
		t.Error("the saved stream differs")
	}
}

// A workload drives a store at random and knows what each group is owed.
type workload struct {
	*store
	r    *rand.Rand
	ids  []collection.ID                    // all that were ever added
	due  map[collection.ID]int64            // those still in the stream
	owed map[string]map[collection.ID]int64 // those that a group has not been given
}

func (w *workload) step() {
	group, consumer := string(rune('a'+w.r.IntN(2))), fmt.Sprint("c", w.r.IntN(3))
	g, id := w.group(group), w.ids[len(w.ids)-1-w.r.IntN(min(len(w.ids), 30))]
	claim := streams.Claim{Consumer: consumer, MinIdle: w.r.Int64N(20)}
	var err error
	switch w.r.IntN(16) {
	case 0, 1, 2, 3, 4:
		w.addOne()
	case 5, 6:
		w.readSome(group, streams.Reading{Consumer: consumer, Count: w.r.IntN(4), NoAck: w.r.IntN(5) == 0})
	case 7, 8:
		w.now += w.r.Int64N(20)
	case 9:
		_, err = g.Ack(id)
	case 10:
		_, err = g.Claim(claim, id, id)
	case 11:
		_, err = g.AutoClaim(claim, id, 3)
	case 12:
		_, err = g.Reread(streams.Reading{Consumer: consumer}, id)
	case 13:
		_, err = g.RemoveConsumer(consumer)
	case 14:
		w.remove(id)
	default:
		w.move(g, id)
	}
	w.check(err)
	if lag := g.Lag(); lag != len(w.owed[group]) {
		w.Fatalf("lag is %d, but %d entries are owed", lag, len(w.owed[group]))
	}
}

func (w *workload) addOne() {
	delay := max(w.r.Int64N(200)-100, 0)
	id := w.add(delay)
	w.ids, w.due[id] = append(w.ids, id), w.now+delay
	for _, owed := range w.owed {
		owed[id] = w.due[id]
	}
}

func (w *workload) readSome(group string, r streams.Reading) {
	ids := w.read(group, r)
	for _, id := range ids {
		if due, ok := w.owed[group][id]; !ok || due > w.now {
			w.Fatalf("%v came at %d; owed %t, due at %d", id, w.now, ok, due)
		}
		delete(w.owed[group], id)
	}
	if len(ids) == r.Count && r.Count > 0 {
		return
	}
	next := int64(math.MaxInt64)
	for _, due := range w.owed[group] {
		next = min(next, due)
	}
	if wake := w.group(group).Wake(); next <= w.now || wake != next {
		w.Fatalf("at %d the next entry is due at %d and the wake is at %d", w.now, next, wake)
	}
}

func (w *workload) remove(id collection.ID) {
	gone := func(other collection.ID, _ int64) bool { return other == id }
	_, err := streams.Delete(w, key, id)
	if w.check(err); w.r.IntN(5) == 0 {
		gone = func(other collection.ID, _ int64) bool { return !id.Less(other) }
		_, err = streams.Trim(w, key, streams.Retention{MinID: id})
		w.check(err)
	}
	maps.DeleteFunc(w.due, gone)
	for _, owed := range w.owed {
		maps.DeleteFunc(owed, gone)
	}
}

func (w *workload) move(g streams.Group, after collection.ID) {
	w.check(g.Move(after, collection.UnknownReads))
	w.owed[g.Name] = maps.Clone(w.due)
	maps.DeleteFunc(w.owed[g.Name], func(id collection.ID, _ int64) bool { return !after.Less(id) })
}

func TestRandomWorkDeliversOnceAndOnTime(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &workload{
				store: newStore(t, "a", "b"), r: rand.New(rand.NewPCG(seed, 0)),
				due: map[collection.ID]int64{}, owed: map[string]map[collection.ID]int64{"a": {}, "b": {}},
			}
			w.addOne()
			replayed := collection.New(backend.Stream)
			for range 20 {
				for range 50 {
					w.step()
				}
				for _, effect := range w.journal {
					w.check(replayed.Apply(effect))
				}
				want := describe(w.stream)
				w.journal = nil
				w.restart()
				if diff := testkit.Diff(want, describe(replayed)) + testkit.Diff(want, describe(w.stream)); diff != "" {
					t.Fatalf("live against replayed or saved:\n%s", diff)
				}
				wantRange(t, w.stream.(*collection.Stream), w.ids[w.r.IntN(len(w.ids))], w.ids[len(w.ids)*9/10], w.due)
			}
		})
	}
}

// wantRange checks a range, in both directions, against the IDs in the stream.
func wantRange(t *testing.T, s *collection.Stream, first, last collection.ID, in map[collection.ID]int64) {
	t.Helper()
	forward, backward := slices.Collect(s.Range(first, last, false)), slices.Collect(s.Range(first, last, true))
	slices.Reverse(backward)
	want := 0
	for id := range in {
		if !id.Less(first) && !last.Less(id) {
			want++
		}
	}
	for i := 1; i < len(forward); i++ {
		if !forward[i-1].ID.Less(forward[i].ID) {
			t.Fatalf("out of order: %v", forward)
		}
	}
	if len(forward) != want || testkit.Diff(forward, backward) != "" {
		t.Fatalf("want %d entries, got %v and from the other end %v", want, forward, backward)
	}
}
