package valkeystore

import (
	"time"

	"github.com/penstock-gateway/penstock/internal/store/share"
)

// A fadingLedger estimates what this node has stored for each account, since
// Valkey does not say when a key expires.
type fadingLedger [share.Cells]share.Fading

func (l *fadingLedger) of(a share.Account, now int64) int64 {
	if a == 0 {
		return 0
	}
	first, second := a.Cells()
	return min(l[first].Held(now), l[second].Held(now))
}

// add charges bytes, which may be negative, for a value that expires at until or, if that is zero, never.
func (l *fadingLedger) add(to share.Accounts, bytes, now, until int64) {
	const longest = int64(90 * 24 * time.Hour / time.Millisecond)
	if until == 0 || until > now+longest {
		until = now + longest
	}
	for _, a := range [...]share.Account{to.Owner, to.Member} {
		if a == 0 {
			continue
		}
		first, second := a.Cells()
		l[first].Add(bytes, now, until)
		l[second].Add(bytes, now, until)
	}
}
