package usage

import (
	"bytes"
	"cmp"
	"container/list"
	"hash/maphash"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// MaxRefusals bounds the kinds of refusal that are remembered. They are kept by
// shard, so the callers of one tenant displace only a few of the others.
const MaxRefusals = 4096

// A Refusal is the checks of one subject that one limit refused, or would have.
type Refusal struct {
	Namespace, Policy       string
	Tenant, Caller, Address string
	Limit                   string // empty if the tenant is blocked
	Outcome                 core.Outcome

	Times       int64
	Since, Time time.Time // of the first that Times counts, and of the latest
	Cost        int64     // of the latest
}

// A refusalSet holds the latest kinds of refusal in a shard. Once full it writes
// over its own entries, as a flood of refusals is when allocating would hurt most.
type refusalSet struct {
	byHash  map[uint64]*list.Element
	order   list.List // of *packedRefusal, the latest first
	scratch []byte
}

type packedRefusal struct {
	kind                     []byte
	hash, serial             uint64
	times, since, wall, cost int64
}

func (s *refusalSet) add(seed maphash.Seed, serial uint64, e *Event) {
	s.scratch = s.scratch[:0]
	for _, field := range [...]string{e.Namespace, e.Policy, e.Tenant, e.Caller, e.Address, e.Limit, string(e.Outcome)} {
		s.scratch = codec.AppendBytes(s.scratch, field)
	}
	hash := maphash.Bytes(seed, s.scratch)
	element := s.byHash[hash]
	if element == nil {
		element = s.spare()
		s.byHash[hash] = element
	}
	s.order.MoveToFront(element)
	p := element.Value.(*packedRefusal)
	if !bytes.Equal(p.kind, s.scratch) {
		*p = packedRefusal{kind: append(p.kind[:0], s.scratch...), hash: hash, since: e.Wall}
	}
	p.serial, p.times, p.wall, p.cost = serial, p.times+1, e.Wall, e.Cost
}

// spare returns a new entry, or else the one that has rested longest.
func (s *refusalSet) spare() *list.Element {
	if s.byHash == nil {
		s.byHash = map[uint64]*list.Element{}
	}
	if s.order.Len() < MaxRefusals/shards {
		return s.order.PushBack(new(packedRefusal))
	}
	oldest := s.order.Back()
	delete(s.byHash, oldest.Value.(*packedRefusal).hash)
	return oldest
}

func (p *packedRefusal) unpack() Refusal {
	in := codec.NewReader(p.kind)
	text := func() string { return string(in.Bytes()) }
	return Refusal{
		text(), text(), text(), text(), text(), text(), core.Outcome(text()),
		p.times, time.UnixMilli(p.since).UTC(), time.UnixMilli(p.wall).UTC(), p.cost,
	}
}

// Refusals returns the latest kinds of refusal in a namespace, the newest first.
// They are kept only in memory.
func (r *Recorder) Refusals(namespace string) []Refusal {
	var packed []packedRefusal
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		for element := s.refusals.order.Front(); element != nil; element = element.Next() {
			p := *element.Value.(*packedRefusal)
			p.kind = slices.Clone(p.kind)
			packed = append(packed, p)
		}
		s.mu.Unlock()
	}
	slices.SortFunc(packed, func(a, b packedRefusal) int { return cmp.Compare(b.serial, a.serial) })

	var refusals []Refusal
	for _, entry := range packed {
		if refusal := entry.unpack(); refusal.Namespace == namespace {
			refusals = append(refusals, refusal)
		}
	}
	return refusals
}
