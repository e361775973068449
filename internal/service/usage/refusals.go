package usage

import (
	"cmp"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// MaxRefusals bounds the refusals that are remembered. They are kept by shard,
// so one tenant that is refused all the time displaces only a few of the others.
const MaxRefusals = 512

// A Refusal is a check that was refused or blocked, or would have been.
type Refusal struct {
	Time                    time.Time
	Namespace, Policy       string
	Tenant, Caller, Address string
	Limit                   string // empty if the tenant is blocked
	Outcome                 core.Outcome
}

// A ring holds the latest refusals of a shard. It writes over its own buffers,
// as a flood of refusals is when allocating would hurt most.
type ring struct {
	entries [MaxRefusals / shards]packedRefusal
	next    int
}

type packedRefusal struct {
	serial uint64 // zero while unused
	fields []byte
}

func (r *ring) push(serial uint64, e *Event) {
	entry := &r.entries[r.next]
	r.next = (r.next + 1) % len(r.entries)
	entry.serial, entry.fields = serial, codec.AppendInt(entry.fields[:0], e.Wall)
	for _, field := range [...]string{e.Namespace, e.Policy, e.Tenant, e.Caller, e.Address, e.Limit, string(e.Outcome)} {
		entry.fields = codec.AppendBytes(entry.fields, field)
	}
}

func (p packedRefusal) unpack() Refusal {
	in := codec.NewReader(p.fields)
	text := func() string { return string(in.Bytes()) }
	return Refusal{time.UnixMilli(in.Int()).UTC(), text(), text(), text(), text(), text(), text(), core.Outcome(text())}
}

// Refusals returns the latest refusals in a namespace, the newest first. They
// are kept only in memory.
func (r *Recorder) Refusals(namespace string) []Refusal {
	var packed []packedRefusal
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		for _, entry := range s.refusals.entries {
			if entry.serial != 0 {
				packed = append(packed, packedRefusal{entry.serial, slices.Clone(entry.fields)})
			}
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
