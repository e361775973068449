// Package window holds the rule that gives each window of a schedule to one
// caller, as pure functions. A window is known by its start, in milliseconds.
package window

import (
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// MaxSkew is how far apart the clocks of callers may be.
const MaxSkew = 5 * 60 * 1000

// maxRecent bounds the state of a schedule with very short windows.
const maxRecent = 512

// A Log says which windows have been taken. It names the recent ones, since a
// caller whose clock is behind may still come for one between them. All older
// ones count as taken, so no pause is long enough to get a window twice.
type Log struct {
	Latest Claim
	floor  int64
	recent []int64 // in order, all above floor
}

// A Claim is the taking of one window.
type Claim struct {
	Start int64
	ID    string
	Token core.Token
}

// Taken reports whether the window can no longer be had.
func (l Log) Taken(start int64) bool { return start <= l.floor || slices.Contains(l.recent, start) }

// Take records a claim. It may reuse the memory of l.
func (l Log) Take(c Claim) Log {
	l.Latest = c
	if at, found := slices.BinarySearch(l.recent, c.Start); !found {
		l.recent = slices.Insert(l.recent, at, c.Start)
	}
	for len(l.recent) > maxRecent || l.recent[0] < l.recent[len(l.recent)-1]-MaxSkew {
		l.floor, l.recent = max(l.floor, l.recent[0]), l.recent[1:]
	}
	return l
}

// Append appends the stored form of the log.
func (l Log) Append(buf []byte) []byte {
	buf = codec.AppendBytes(codec.AppendInt(buf, l.Latest.Start), []byte(l.Latest.ID))
	buf = codec.AppendInt(codec.AppendInt(buf, int64(l.Latest.Token)), l.floor)
	last := l.floor
	for _, start := range l.recent {
		buf, last = codec.AppendInt(buf, start-last), start
	}
	return buf
}

// Decode reads what [Log.Append] wrote. No data is an empty log.
func Decode(data []byte) (Log, error) {
	if len(data) == 0 {
		return Log{}, nil
	}
	in := codec.NewReader(data)
	l := Log{Latest: Claim{Start: in.Int(), ID: string(in.Bytes()), Token: core.Token(in.Int())}, floor: in.Int()}
	for last := l.floor; in.More(); {
		last += in.Int()
		l.recent = append(l.recent, last)
	}
	return l, in.Err()
}
