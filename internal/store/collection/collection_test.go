package collection

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var kinds = []backend.Kind{backend.Hash, backend.List, backend.Set, backend.SortedSet, backend.Stream}

func apply(t testing.TB, o Object, effect []byte) {
	t.Helper()
	if err := o.Apply(effect); err != nil {
		t.Fatalf("Apply(%x): %v", effect, err)
	}
}

func rebuild(t testing.TB, kind backend.Kind, o Object) Object {
	t.Helper()
	rebuilt := New(kind)
	o.Save(func(effect []byte) { apply(t, rebuilt, effect) })
	return rebuilt
}

// A model is the plainest form of a collection. Change makes a random change to
// it, more likely an addition if grow is set, and returns that as an effect.
type model interface {
	change(r *rand.Rand, grow bool) Effect
	contents() []string
}

func word(r *rand.Rand) []byte { return strconv.AppendInt(nil, r.Int64N(400), 10) }

func adds(r *rand.Rand, grow bool) bool { return r.IntN(20) > 0 == grow }

func sortedPairs[V any](m map[string]V) (pairs []string) {
	for k, v := range m {
		pairs = append(pairs, fmt.Sprint(k, "=", v))
	}
	slices.Sort(pairs)
	return pairs
}

type hashModel map[string]string

func (m hashModel) contents() []string { return sortedPairs(m) }

func (m hashModel) change(r *rand.Rand, grow bool) Effect {
	field, value := word(r), word(r)
	if adds(r, grow) {
		m[string(field)] = string(value)
		return PutField(nil, field, value)
	}
	delete(m, string(field))
	return DeleteField(nil, field)
}

type setModel map[string]bool

func (m setModel) contents() []string { return slices.Sorted(maps.Keys(m)) }

func (m setModel) change(r *rand.Rand, grow bool) Effect {
	member := word(r)
	if adds(r, grow) {
		m[string(member)] = true
		return AddMember(nil, member)
	}
	delete(m, string(member))
	return RemoveMember(nil, member)
}

type sortedModel struct{ members []Scored }

func (m *sortedModel) contents() (lines []string) {
	for _, s := range m.members {
		lines = append(lines, fmt.Sprint(s))
	}
	return lines
}

func (m *sortedModel) change(r *rand.Rand, grow bool) Effect {
	if r.IntN(30) == 0 {
		from := r.IntN(len(m.members) + 1)
		to := min(from+r.IntN(4), len(m.members))
		m.members = slices.Delete(m.members, from, to)
		return DeleteRanks(nil, from, to)
	}
	s := Scored{string(word(r)), float64(r.IntN(40)-20) / 4}
	m.members = slices.DeleteFunc(m.members, func(old Scored) bool { return old.Member == s.Member })
	if !adds(r, grow) {
		return DeleteScore(nil, []byte(s.Member))
	}
	at, _ := slices.BinarySearchFunc(m.members, s, Scored.Compare)
	m.members = slices.Insert(m.members, at, s)
	return PutScore(nil, s.Member, s.Score)
}

type listModel struct{ items []string }

func (m *listModel) contents() []string { return m.items }

func (m *listModel) change(r *rand.Rand, grow bool) Effect {
	item, end, n := strconv.Itoa(r.IntN(8)), End(r.IntN(2) == 0), len(m.items)
	if n > 0 && !adds(r, grow) {
		return m.shorten(r, end, item)
	}
	switch i := r.IntN(n + 1); {
	case r.IntN(3) == 0:
		m.items = slices.Insert(m.items, i, item)
		return InsertAt(nil, i, []byte(item))
	case r.IntN(3) == 0 && i < n:
		m.items[i] = item
		return ReplaceAt(nil, i, []byte(item))
	case end == Front:
		m.items = slices.Insert(m.items, 0, item)
	default:
		m.items = append(m.items, item)
	}
	return Push(nil, end, item)
}

func (m *listModel) shorten(r *rand.Rand, end End, item string) Effect {
	if end == Back {
		slices.Reverse(m.items)
		defer func() { slices.Reverse(m.items) }()
	}
	n := 1 + r.IntN(min(3, len(m.items)))
	if r.IntN(2) == 0 {
		m.items = m.items[n:]
		return Pop(nil, end, n)
	}
	for range n {
		if i := slices.Index(m.items, item); i >= 0 {
			m.items = slices.Delete(m.items, i, i+1)
		}
	}
	return RemoveItem(nil, end, n, []byte(item))
}

// contents reads a collection back in the form of its model.
func contents(o Object) (lines []string) {
	switch o := o.(type) {
	case *Hash:
		for i := range o.Len() {
			value, _ := o.Get([]byte(o.Field(i)))
			lines = append(lines, o.Field(i)+"="+value)
		}
		slices.Sort(lines)
	case *Set:
		for i := range o.Len() {
			if o.Has([]byte(o.At(i))) {
				lines = append(lines, o.At(i))
			}
		}
		slices.Sort(lines)
	case *List:
		for i := range o.Len() {
			lines = append(lines, o.At(i))
		}
	case *SortedSet:
		for s := range o.Ranks(0, o.Len(), false) {
			s.Score, _ = o.Score([]byte(s.Member))
			lines = append(lines, fmt.Sprint(s))
		}
	}
	return lines
}

// Streams have the same test in package streams, where their effects are made.
func TestEffectsAndSaveRebuildTheModel(t *testing.T) {
	models := map[backend.Kind]model{
		backend.Hash: hashModel{}, backend.Set: setModel{}, backend.List: &listModel{}, backend.SortedSet: &sortedModel{},
	}
	for kind, m := range models {
		t.Run(kind.String(), func(t *testing.T) {
			r, live, replayed := rand.New(rand.NewPCG(1, uint64(kind))), New(kind), New(kind)
			var journal Effect
			for i := range 6000 {
				// Each tide takes the collection across the size at which it is indexed.
				effect := m.change(r, i/1500%2 == 0)
				journal = append(journal, effect...)
				apply(t, live, effect)
				if clear(effect); i%100 != 0 {
					continue
				}
				apply(t, replayed, journal)
				journal = nil
				for name, o := range map[string]Object{"live": live, "replayed": replayed, "saved": rebuild(t, kind, live)} {
					if got := contents(o); !slices.Equal(got, m.contents()) {
						t.Fatalf("step %d, %s:\n%s", i, name, testkit.Diff(m.contents(), got))
					}
					if o.Size() != live.Size() || o.Empty() != (len(m.contents()) == 0) {
						t.Fatalf("step %d, %s: size %d and empty %t, live size %d", i, name, o.Size(), o.Empty(), live.Size())
					}
				}
			}
		})
	}
}

func TestScanReturnsWhatStaysThroughout(t *testing.T) {
	for seed := range uint64(30) {
		r, s := rand.New(rand.NewPCG(seed, 2)), new(Set)
		const size = 600
		missed := setModel{}
		for i := range size {
			apply(t, s, AddMember(nil, strconv.Itoa(i)))
			missed[strconv.Itoa(i)] = true
		}
		// The greater seeds remove enough to make the set small in mid-scan.
		for cursor, calls := uint64(0), 0; calls == 0 || cursor != 0; calls++ {
			if calls > size {
				t.Fatalf("seed %d: the scan does not end", seed)
			}
			from, to := Page(s.Len(), cursor, 1+r.IntN(10))
			for i := from; i < to; i++ {
				delete(missed, s.At(i))
			}
			cursor = uint64(from)
			for range min(int(seed), s.Len()) {
				member := s.At(r.IntN(s.Len()))
				apply(t, s, RemoveMember(nil, member))
				delete(missed, member)
			}
			for range r.IntN(8) {
				apply(t, s, AddMember(nil, fmt.Sprint("new", r.Int())))
			}
		}
		if len(missed) > 0 {
			t.Fatalf("seed %d: the scan missed %v", seed, missed.contents())
		}
	}
}

// addition returns the effect that adds the i-th element to a collection.
func addition(kind backend.Kind, i int) Effect {
	name := fmt.Appendf(nil, "%08d", i)
	switch kind {
	case backend.Hash:
		return PutField(nil, name, name)
	case backend.List:
		return Push(nil, Front, name)
	case backend.Set:
		return AddMember(nil, name)
	case backend.SortedSet:
		return PutScore(nil, name, float64(i%1000))
	default:
		return AddEntry(nil, ID{1, uint64(i)}, 0, [][]byte{name, name})
	}
}

func TestLargeCollections(t *testing.T) {
	const large, runs = 20_000, 500
	for _, kind := range kinds {
		t.Run(kind.String(), func(t *testing.T) {
			o, n := New(kind), 0
			add := func() { n++; apply(t, o, addition(kind, n)) }
			cost := func() (allocations float64, size int64) {
				before := o.Size()
				return testing.AllocsPerRun(runs, add), o.Size() - before
			}
			smallAllocations, smallSize := cost()
			for n < large {
				add()
			}
			if allocations, size := cost(); allocations > smallAllocations+1 || size != smallSize {
				t.Errorf("adding takes %v allocations and %d bytes, but %v and %d when small", allocations, size, smallAllocations, smallSize)
			}
			o.Save(func(effect []byte) {
				if len(effect) > saveChunk+100 {
					t.Errorf("Save emitted %d bytes at once", len(effect))
				}
			})
			if got := rebuild(t, kind, o).(Collection).Len(); got != n {
				t.Errorf("Save kept %d of %d elements", got, n)
			}
		})
	}
}

// samples holds an effect of each kind, with the bytes that format 1 fixes for it.
var samples = []struct {
	kind   backend.Kind
	effect Effect
	hex    string
}{
	{backend.Hash, DeleteField(PutField(nil, "f", "v"), []byte("f")), "10 0166 0176, 11 0166"},
	{backend.Set, RemoveMember(AddMember(nil, "m"), "m"), "30 016d, 31 016d"},
	{backend.List, Pop(Push(Push(nil, Front, "a"), Back, "b"), Back, 1), "20 0161, 21 0162, 22 00 02"},
	{
		backend.List,
		RemoveItem(ReplaceAt(InsertAt(nil, 0, []byte("a")), 0, []byte("b")), Back, 1, []byte("b")),
		"24 00 0161, 23 00 0162, 25 01 0162",
	},
	{backend.SortedSet, DeleteScore(DeleteRanks(PutScore(nil, "m", 1.5), 0, 1), []byte("m")), "40 000000000000f83f 016d, 42 00 02, 41 016d"},
	{
		backend.Stream,
		PutHistory(DeleteEntry(TrimEntries(AddEntry(nil, ID{1, 2}, 3, [][]byte{{'f'}, {}}), 1), ID{1, 2}), History{ID{4, 5}, ID{1, 2}, 6}),
		"50 0204 06 03016600, 52 02, 51 0204, 53 080a 0204 0c",
	},
	{
		backend.Stream,
		DeleteGroup(PutReads(Advance(UseGroup(PutGroup(nil, "g", ID{1, 2}, -1), "g"), ID{3, 4}), 5)),
		"60 0167 0204 01, 61 0167, 63 0608, 65 0a, 62",
	},
	{
		backend.Stream,
		DeleteConsumer(DeletePending(PutPending(PutConsumer(UseGroup(PutGroup(nil, "g", ID{}, 0), "g"), "c", 1, 2), ID{3, 4}, 5, 6), ID{3, 4})),
		"60 0167 0000 00, 61 0167, 67 0163 02 04, 69 0608 0a 0c, 66 0608, 68",
	},
}

func TestFormat(t *testing.T) {
	for _, s := range samples {
		if got, want := fmt.Sprintf("%x", s.effect), strings.NewReplacer(" ", "", ",", "").Replace(s.hex); got != want {
			t.Errorf("%s effect is %s, want %s", s.kind, got, s.hex)
		}
		for _, kind := range kinds {
			if err := New(kind).Apply(s.effect); errors.Is(err, codec.ErrMalformed) == (kind == s.kind) {
				t.Errorf("applying %s to a %s: %v", s.hex, kind, err)
			}
		}
	}
}

func TestCutEffectsAreRefused(t *testing.T) {
	for _, s := range samples {
		whole, size := map[int]bool{}, 0
		for step := range strings.SplitSeq(strings.ReplaceAll(s.hex, " ", ""), ",") {
			whole[size] = true
			size += len(step) / 2
		}
		for n := range s.effect {
			if err := New(s.kind).Apply(s.effect[:n]); (err == nil) != whole[n] {
				t.Errorf("the first %d bytes of %s: %v", n, s.hex, err)
			}
		}
	}
}

// FuzzApply checks that no bytes make Apply panic or leave a state that Save loses.
func FuzzApply(f *testing.F) {
	for _, s := range samples {
		f.Add([]byte(s.effect))
	}
	saved := func(o Object) (all []byte) {
		o.Save(func(effect []byte) { all = append(all, effect...) })
		return all
	}
	f.Fuzz(func(t *testing.T, effect []byte) {
		for _, kind := range kinds {
			o := New(kind)
			if err := o.Apply(effect); err != nil && !errors.Is(err, codec.ErrMalformed) {
				t.Fatal(err)
			}
			if again := rebuild(t, kind, o); !bytes.Equal(saved(o), saved(again)) || o.Size() != again.Size() {
				t.Fatalf("a saved %s differs", kind)
			}
		}
	})
}
