package share

import (
	"log/slog"

	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// greed bounds what anyone holds to this many times the room that is still free.
// One alone gets four fifths of the room, the next four fifths of the rest, and
// whoever holds little is served to the last.
const greed = 4

// smallAnswer is the size up to which the answer to a claim is always stored.
const smallAnswer = 4 << 10

// A Verdict says whether a write has room.
type Verdict uint8

// The verdicts.
const (
	Fits      Verdict = iota
	OverShare         // there is room, but for others
	Stranger          // there is room, but for the established: see [Strangers]
	Full
)

// Over reports whether one who holds so much must leave the free room to others.
func Over(held, free int64) bool { return held/greed >= free }

// Most returns how much of a room one alone may hold.
func Most(room int64) int64 { return room / (greed + 1) * greed }

// An Ask is a write to the pool [Records] that may be refused.
type Ask struct {
	Accounts
	size  int64
	greed int64
	claim bool // it is for a new record
}

// Ample reports whether a pool is so empty that nobody can be over its share.
func Ample(used, free int64, size int) bool { return used+2*int64(size) < free }

// AskFor returns what writing v over old asks for. It reports false for the
// steps of a claim that take next to no room, which always pass.
//
// A large answer may go further than a claim, so that a tenant which reaches its
// share has new requests refused before it loses the answer to one that has run.
func AskFor(key []byte, old, v backend.Value) (Ask, bool) {
	ask := Ask{size: int64(len(v.Data)), greed: greed, claim: old.Kind != v.Kind}
	if !ask.claim {
		switch r, _ := replay.Decode(v.Data, 0); {
		case !replay.IsOpen(old.Data):
			return Ask{}, false
		case Rejected(key, r.Result):
		case len(r.Result) <= smallAnswer:
			return Ask{}, false
		default:
			ask.greed = 2 * greed
		}
	}
	ask.Accounts = AccountsOf(key, v.Data)
	return ask, true
}

// Answer reports whether the ask is for a large answer.
func (a *Ask) Answer() bool { return a.greed > greed }

// Judge applies the rule, given the free room, what the ask's accounts hold, and [Strangers.Held].
func (a *Ask) Judge(free, owner, member, strangers int64) Verdict {
	if free -= a.size; free <= 0 {
		return Full
	}
	// What the owner may still add is all the room that its members have.
	left := (a.greed*free - owner - a.size) / (a.greed + 1)
	if left <= 0 || a.Member != 0 && (member+a.size)/a.greed >= left {
		return OverShare
	}
	// Twice as much, so that no single owner can use up the share of all who are new.
	if strangers/(2*greed) >= left {
		return Stranger
	}
	return Fits
}

// Note counts and logs a verdict that is a refusal, and returns it.
func (a *Ask) Note(v Verdict, key []byte, refused *stats.Refusals, logger *slog.Logger, pool string) Verdict {
	switch v {
	case Full:
		refused.Full(logger, pool)
	case OverShare:
		refused.OverShare(logger, pool, a.name(key))
	case Stranger:
		refused.OverShare(logger, pool, "clients that have had nothing but errors")
	}
	return v
}
