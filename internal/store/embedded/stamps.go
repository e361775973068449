package embedded

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/fill"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// stamps records when a namespace's tags were invalidated.
//
// A stamp is dropped once the entries and claims that it guards should be gone.
// The floor then rises to it and stands for every tag without a stamp, so what
// did outlive the stamp is outdated rather than revived.
type stamps struct {
	longestLife atomic.Int64 // of a tagged entry

	mu    sync.RWMutex // taken after the locks of shards
	byTag map[string]*stamp
	queue []stampAt // oldest first; a tag that was stamped again is queued again when it comes up
	floor core.Token
	bytes int64
	most  peak // of byTag
}

type stamp struct {
	token core.Token
	at    int64
	pos   backend.Position // that readers must wait for
}

type stampAt struct {
	tag string
	at  int64
}

const (
	stampGrace    = int64(time.Hour / time.Millisecond) // for fills in flight
	maxStampLife  = 30 * 24 * stampGrace
	stampOverhead = 112

	// stampShare is the part of a memory limit, one in this many bytes, past
	// which the oldest stamps are dropped early. That costs only cache misses.
	stampShare = 8
)

// Stamp implements [backend.Tx].
func (tx *Tx) Stamp(tag []byte) core.Token {
	all := &tx.space.stamps
	if len(tx.stamped) == 0 {
		all.mu.RLock()
		defer all.mu.RUnlock()
	}
	s := all.byTag[string(tag)]
	if s == nil {
		return all.floor
	}
	tx.reveal(s.pos)
	return max(s.token, all.floor)
}

// Invalidate implements [backend.Tx].
func (tx *Tx) Invalidate(tag []byte) {
	if len(tx.stamped) == 0 {
		tx.space.stamps.mu.Lock() // until the stamps have their position
	}
	token := tx.Token()
	tx.stamped = append(tx.stamped, tx.space.setStamp(tag, token, tx.now))
	tx.space.lender.RecallTag(tag, &tx.recalls)
	if out := tx.journal(backend.Synced); out != nil {
		out.stamp(tx.space, tag, token, tx.now)
	}
}

func (n *Namespace) setStamp(tag []byte, token core.Token, at int64) *stamp {
	all := &n.stamps
	s := all.byTag[string(tag)]
	if s == nil {
		if all.byTag == nil {
			all.byTag = make(map[string]*stamp)
		}
		s = new(stamp)
		name := string(tag)
		all.byTag[name], all.queue = s, append(all.queue, stampAt{name, at})
		n.accountStamp(name, 1)
	}
	s.token, s.at = max(s.token, token), max(s.at, at)
	return s
}

func (n *Namespace) accountStamp(tag string, times int64) {
	bytes := times * (stampOverhead + int64(len(tag)))
	n.stamps.bytes += bytes
	n.account(usage{bytes: [tallies]int64{stampBytes: bytes}})
}

func (n *Namespace) tooManyStamps() bool {
	past := func(m *meter) bool {
		limit := m.limit.Load()
		return limit != 0 && n.stamps.bytes > limit/stampShare
	}
	return past(&n.usage) || past(&n.keyspace.usage)
}

// guard makes stamps last as long as v, if it has tags.
func (all *stamps) guard(v backend.Value, now int64) {
	life := min(v.Expires-now, maxStampLife)
	if v.Kind != backend.Cached || life <= all.longestLife.Load() {
		return
	}
	if item, _ := fill.Decode(v.Data); item.Tagged() {
		raise(&all.longestLife, life)
	}
}

func raise(n *atomic.Int64, to int64) {
	for old := n.Load(); old < to && !n.CompareAndSwap(old, to); {
		old = n.Load()
	}
}

// sweepStamps drops a bounded number of old stamps, and reports whether more
// may be due.
func (n *Namespace) sweepStamps(now int64) (more bool) {
	all := &n.stamps
	all.mu.Lock()
	defer all.mu.Unlock()
	all.most.note(len(all.byTag))
	horizon := now - stampGrace - all.longestLife.Load()
	for range pageSize {
		if len(all.queue) == 0 || all.queue[0].at > horizon && !n.tooManyStamps() {
			if shrink(&all.byTag, &all.most) {
				all.queue = slices.Clone(all.queue)
			}
			return false
		}
		tag, queued := all.queue[0].tag, all.queue[0].at
		all.queue[0], all.queue = stampAt{}, all.queue[1:]
		if s := all.byTag[tag]; s.at > max(horizon, queued) {
			all.queue = append(all.queue, stampAt{tag, s.at})
		} else {
			all.floor = max(all.floor, s.token)
			delete(all.byTag, tag)
			n.accountStamp(tag, -1)
		}
	}
	return true
}

// saveStamps appends the effects that rebuild the stamps.
func (n *Namespace) saveStamps(out *effects) {
	all := &n.stamps
	all.mu.RLock()
	defer all.mu.RUnlock()
	if all.floor != 0 {
		out.floor(n, all.floor)
	}
	for _, queued := range all.queue {
		s := all.byTag[queued.tag]
		out.stamp(n, []byte(queued.tag), s.token, s.at)
	}
}
