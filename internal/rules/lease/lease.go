// Package lease holds the rules of leases and semaphores, as pure functions of
// their holders and the time. An exclusive lease is a semaphore with one slot.
// Times are milliseconds.
package lease

import (
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// A Holder has one slot until its deadline.
type Holder struct {
	Token    core.Token
	Deadline int64
}

// Holders are the holders of one key, oldest first. The functions that return
// Holders may reuse the memory of their receiver.
type Holders []Holder

// Live returns the holders whose deadline has not come.
func (hs Holders) Live(now int64) Holders {
	return slices.DeleteFunc(hs, func(h Holder) bool { return now >= h.Deadline })
}

// Full reports whether the live holders take all the slots, and if so, when
// the first of them expires.
func (hs Holders) Full(slots int64) (full bool, until int64) {
	if int64(len(hs)) < slots {
		return false, 0
	}
	until = hs[0].Deadline
	for _, h := range hs {
		until = min(until, h.Deadline)
	}
	return true, until
}

// Renew moves the deadline of token's slot.
func (hs Holders) Renew(token core.Token, deadline int64) (Holders, bool) {
	i := hs.index(token)
	if i >= 0 {
		hs[i].Deadline = deadline
	}
	return hs, i >= 0
}

// Release frees token's slot.
func (hs Holders) Release(token core.Token) (Holders, bool) {
	i := hs.index(token)
	if i < 0 {
		return hs, false
	}
	return slices.Delete(hs, i, i+1), true
}

func (hs Holders) index(token core.Token) int {
	return slices.IndexFunc(hs, func(h Holder) bool { return h.Token == token })
}

// Expires returns the last deadline.
func (hs Holders) Expires() (last int64) {
	for _, h := range hs {
		last = max(last, h.Deadline)
	}
	return last
}

// Append appends the stored form of the holders.
func (hs Holders) Append(buf []byte) []byte {
	for _, h := range hs {
		buf = codec.AppendInt(codec.AppendInt(buf, int64(h.Token)), h.Deadline)
	}
	return buf
}

// Decode reads what [Holders.Append] wrote.
func Decode(data []byte) (Holders, error) {
	var hs Holders
	in := codec.NewReader(data)
	for in.More() {
		hs = append(hs, Holder{Token: core.Token(in.Int()), Deadline: in.Int()})
	}
	return hs, in.Err()
}
