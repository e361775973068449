package replay

import (
	"bytes"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

const (
	askTurn      = int64(2 * core.ResolveTimeout / time.Millisecond) // to ask, and to store the answer
	askPause     = 1000                                              // between two questions, so that those who waited for one do not each repeat it
	maxDoublings = 8                                                 // of that pause, in the background
)

// Ask follows a [Begin] that found an unknown outcome. The state is Acquired if
// req is to ask the resolver, and Pending while another does, until AskedUntil.
func Ask(r Record, req Request, now int64) (next Record, state core.ClaimState) {
	// A fingerprint proves that req repeats the first request, which may have come
	// before there was a resolver, or through another instance of the service.
	repeats := string(req.Fingerprint) != core.NoFingerprint
	switch {
	case req.Resolver == "", !r.held(), !repeats && string(r.Resolver) != req.Resolver:
		return r, core.Unknown
	case now < r.AskedUntil:
		return r, core.Pending
	case now < r.AskedUntil+askPause:
		return r, core.Unknown
	}
	if len(r.Resolver) == 0 {
		r.About = []byte(req.About)
	}
	r.Resolver, r.AskedUntil = []byte(req.Resolver), now+askTurn
	return r, core.Acquired
}

// AskFrom returns from when a held record's resolver is to be asked although
// nobody retries.
func (r *Record) AskFrom() int64 {
	unknown, _ := r.UnknownFrom()
	return max(unknown, r.AskedUntil+askPause<<min(r.Asks, maxDoublings))
}

// AskUnprompted takes the turn to ask about a record that nobody retries.
func AskUnprompted(r Record, resolver []byte, now int64) (Record, bool) {
	if !r.held() || !bytes.Equal(r.Resolver, resolver) || now < r.AskFrom() {
		return r, false
	}
	r.AskedUntil, r.Asks = now+askTurn, r.Asks+1
	return r, true
}

// Postpone ends the turn to ask about attempt id, whose outcome stays unknown.
func Postpone(r Record, id core.Token, now int64) (Record, bool) {
	if !r.is(core.Unknown, id, now) {
		return r, false
	}
	r.AskedUntil = min(r.AskedUntil, now)
	return r, true
}

// free returns the free key that r leaves. A service that is asked about an
// attempt refuses it from then on, so the key remembers which numbers are spent.
func (r *Record) free() Record {
	spent := r.Spent
	if r.AskedUntil != 0 {
		spent = r.Attempt
	}
	if spent == 0 {
		return Record{}
	}
	return Record{Spent: spent, Expires: r.Expires}
}
