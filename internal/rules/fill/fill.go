// Package fill holds the rules of the cache, as pure functions of an item, the
// claim on it and the time. Times are milliseconds.
package fill

import "github.com/penstock-gateway/penstock/engine/core"

// Age is what a stored value is still good for.
type Age uint8

// The ages.
const (
	Missing Age = iota
	Fresh
	Stale // served while one caller rebuilds it
	Kept  // only for errors and revalidation
)

// Age returns the age of an item that has not expired.
func (it *Item) Age(now int64) Age {
	switch {
	case it.FreshUntil == 0 || now < it.FreshUntil:
		return Fresh
	case now < it.StaleUntil:
		return Stale
	default:
		return Kept
	}
}

// An Answer is what a reader of the cache is told.
type Answer struct {
	State core.EntryState
	Kept  bool // the value goes along as an outdated copy
	Claim bool // this reader becomes the filler
}

// Get answers a reader, given the value's age and whether someone is filling.
func Get(age Age, filling bool, lookup core.Lookup) Answer {
	if lookup.Refresh && age != Missing {
		age = Kept
	}
	claim := !filling && !lookup.Peek
	switch {
	case age == Fresh:
		return Answer{State: core.Hit}
	case age == Stale:
		return Answer{State: core.Stale, Claim: claim}
	case lookup.Peek:
		return Answer{State: core.Miss, Kept: age == Kept}
	case claim:
		return Answer{State: core.Fill, Kept: age == Kept, Claim: true}
	default:
		return Answer{State: core.Busy, Kept: age == Kept}
	}
}

// New returns the item for a fill that began with the token born, and when it
// expires.
func New(born core.Token, now, ttl, stale, keep int64) (it Item, expires int64) {
	it.Born = born
	if stale+keep > 0 {
		it.FreshUntil, it.StaleUntil = now+ttl, now+ttl+stale
	}
	return it, now + ttl + stale + keep
}

// Stamps tells when tags were last invalidated.
type Stamps interface {
	Stamp(tag []byte) core.Token
}

// Outdated reports whether one of the item's tags was invalidated after its
// fill began. Comparing tokens is what lets a fill name its tags at the end.
func (it *Item) Outdated(stamps Stamps) bool {
	for tag := range it.Tags() {
		if stamps.Stamp(tag) > it.Born {
			return true
		}
	}
	return false
}
