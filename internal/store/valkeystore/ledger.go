package valkeystore

import (
	"time"

	"github.com/penstock-gateway/penstock/internal/store/share"
)

// A fadingLedger estimates what this node has stored for each account. Valkey
// does not say when a key expires, so the bytes of a cell fade evenly until its
// last value does. Under steady traffic that comes to what is really held.
type fadingLedger [share.Cells]fadingCell

type fadingCell struct{ bytes, at, until int64 }

func (c *fadingCell) held(now int64) int64 {
	if now >= c.until {
		return 0
	}
	return c.bytes - int64(float64(c.bytes)*float64(max(now-c.at, 0))/float64(c.until-c.at))
}

func (l *fadingLedger) of(a share.Account, now int64) int64 {
	if a == 0 {
		return 0
	}
	first, second := a.Cells()
	return min(l[first].held(now), l[second].held(now))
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
		for _, c := range [...]*fadingCell{&l[first], &l[second]} {
			// A cell fades only once a whole byte has, or frequent writes would stop it.
			if held := c.held(now); held != c.bytes || held == 0 {
				c.bytes, c.at = held, now
			}
			c.bytes, c.until = max(c.bytes+bytes, 0), max(c.until, until, c.at+1)
		}
	}
}
