package usage

import (
	"cmp"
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

// A refusalSet holds the latest kinds of refusal in a shard. A kind's hash picks a
// row, in which it displaces the one that has rested longest. It writes over its own
// buffers, as a flood of refusals is when allocating would hurt most.
type refusalSet struct {
	rows    [MaxRefusals / shards / ways]refusalRow
	scratch []byte
}

const ways = 8

type refusalRow struct {
	hashes, serials [ways]uint64 // a serial is zero while its entry is unused
	entries         [ways]packedRefusal
}

type packedRefusal struct {
	kind                     []byte
	times, since, wall, cost int64
}

func (s *refusalSet) add(seed maphash.Seed, serial uint64, e *Event) {
	kind := s.scratch[:0]
	for _, field := range [...]string{e.Namespace, e.Policy, e.Tenant, e.Caller, e.Address, e.Limit, string(e.Outcome)} {
		kind = codec.AppendBytes(kind, field)
	}
	s.scratch = kind
	hash := maphash.Bytes(seed, kind)
	row := &s.rows[hash%uint64(len(s.rows))]
	way := slices.Index(row.hashes[:], hash)
	if way < 0 {
		way = slices.Index(row.serials[:], slices.Min(row.serials[:]))
		s.scratch, row.entries[way] = row.entries[way].kind, packedRefusal{kind: kind, since: e.Wall}
	}
	p := &row.entries[way]
	row.hashes[way], row.serials[way] = hash, serial
	p.times, p.wall, p.cost = p.times+1, e.Wall, e.Cost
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
	type numbered struct {
		serial uint64
		packedRefusal
	}
	var packed []numbered
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		for j := range s.refusals.rows {
			row := &s.refusals.rows[j]
			for way, p := range &row.entries {
				if p.kind = slices.Clone(p.kind); p.times > 0 {
					packed = append(packed, numbered{row.serials[way], p})
				}
			}
		}
		s.mu.Unlock()
	}
	slices.SortFunc(packed, func(a, b numbered) int { return cmp.Compare(b.serial, a.serial) })

	var refusals []Refusal
	for _, entry := range packed {
		if refusal := entry.unpack(); refusal.Namespace == namespace {
			refusals = append(refusals, refusal)
		}
	}
	return refusals
}
