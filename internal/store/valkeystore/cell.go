package valkeystore

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A key or a tag is one Valkey string, a cell. Its header is all that the script
// reads: 8 bytes of write ID, 1 of marks, and a hold of 4 bytes of holder and 8
// of deadline. The format and the fields of [state] follow. A cell that is only
// a header has the ID of a missing one.
const (
	idSize     = 8
	headerSize = idSize + 1 + 4 + 8
	noID       = "\x00\x00\x00\x00\x00\x00\x00\x00"

	markWatched = 1 // some node wants to hear of the next write
	format      = 1
)

var errForeign = fmt.Errorf("%w: a key in Valkey was written by another program or a newer Penstock", codec.ErrMalformed)

// A state is what a cell holds.
type state struct {
	time  int64      // of its last write, so that time never runs backwards for it
	token core.Token // the greatest given out for a key; the stamp of a tag

	claim      core.Token
	claimUntil int64

	value backend.Value
}

// decode returns a state whose data alias content.
func decode(content string) (state, error) {
	if idOf(content) == noID {
		return state{}, nil
	}
	if len(content) <= headerSize || content[headerSize] != format {
		return state{}, errForeign
	}
	in := codec.NewReader(unsafe.Slice(unsafe.StringData(content), len(content))[headerSize+1:])
	s := state{time: in.Int(), token: core.Token(in.Int()), claim: core.Token(in.Int()), claimUntil: in.Int()}
	s.value = backend.Value{Kind: backend.Kind(in.Byte()), Expires: in.Int(), Data: in.Rest()}
	if in.Err() != nil {
		return state{}, errForeign
	}
	return s, nil
}

func (s *state) append(buf []byte, id uint64, marks byte) []byte {
	buf = append(binary.BigEndian.AppendUint64(buf, id), marks)
	buf = append(append(buf, make([]byte, headerSize-idSize-1)...), format)
	for _, n := range [...]int64{s.time, int64(s.token), int64(s.claim), s.claimUntil} {
		buf = codec.AppendInt(buf, n)
	}
	buf = codec.AppendInt(append(buf, byte(s.value.Kind)), s.value.Expires)
	return append(buf, s.value.Data...)
}

// end returns until when the state matters, or zero if for ever.
func (s *state) end() int64 {
	if s.value.Kind != backend.None && s.value.Expires == 0 {
		return 0
	}
	return max(s.value.Expires, s.claimUntil, s.time, 1)
}

func idOf(content string) string {
	if content == "" {
		return noID
	}
	return content[:min(len(content), idSize)]
}

// A cell is what this node knows of one in the store. It belongs to the
// scheduler's goroutine.
type cell struct {
	name      string
	slot      uint16 // zero outside a cluster
	content   string // as last seen, and so only a guess; empty if missing
	contested bool   // the last batch had several jobs for it, and found it changed by another node

	owner   *batch // that is being committed
	next    *batch // that is gathering operations meanwhile
	waiters []*waiter
	size    int  // as counted towards [copyBudget]
	dropped bool // the scheduler has forgotten it

	use
}

// use is the part of a cell that lasts for one batch.
type use struct {
	jobs    int  // that declare it
	asked   bool // the store has answered for it
	fresh   bool // content was read after every job of the batch began
	held    bool // other nodes may not write it
	watched bool // the store has the mark
	foreign bool // it was found as another node had written it
	stirred bool // another node says that it has written it

	attempts []core.Token // at its record, which the batch has entered in the index or may have ended

	draft
}

// A draft is the part of a cell that lasts for one run of a batch.
type draft struct {
	state
	err     error // of decoding
	oldEnd  int64 // of the content
	oldKind backend.Kind
	writes  int
	durable bool // a write wants a replica
	awaited bool // an operation parked on it
}

func (c *cell) beginRun() {
	c.draft = draft{}
	c.state, c.err = decode(c.content)
	c.oldEnd, c.oldKind = c.end(), c.value.Kind
}

// expected returns what the script compares the cell with. Lua compares whole
// strings for nothing, so a short one without marks goes whole.
func (c *cell) expected() string {
	const short = 128
	if len(c.content) > headerSize && len(c.content) <= short && c.content[idSize] == 0 {
		return c.content
	}
	return idOf(c.content)
}

func (c *cell) dirty() bool { return c.writes > 0 }
