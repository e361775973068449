package replay

import (
	"cmp"
	"strconv"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// Phase is how far a record has come. The numbers are part of the on-disk format.
type Phase uint8

// The phases.
const (
	Free      Phase = 0 // there is no record, or one that holds only Spent
	Running   Phase = 1 // claimed; unknown once the lock has lapsed
	Abandoned Phase = 2 // unknown, whatever the lock says
	Done      Phase = 3
)

// A Record is the state of one idempotency key. The zero value is a free key.
type Record struct {
	Phase       Phase
	Retry       bool  // an unknown outcome is taken over, not held
	Attempt     int64 // from 1
	Began       int64 // when the first attempt claimed the key
	Lock        int64 // zero if the claim lasts as long as the record
	LockedUntil int64
	Expires     int64 // kept beside the encoded record, not in it

	Fingerprint []byte
	Owner       []byte // empty when nobody may complete
	ClaimID     []byte
	Credential  []byte
	Result      []byte

	// The details. A record may have been stored without them.
	AttemptID    core.Token // of the latest attempt; no two attempts at a key share one
	Retention    int64      // zero if it is not known
	KeptUntil    int64      // no result makes it expire before this
	Method, Path []byte
	Database     []byte // the database that knows the outcome, if one does

	Spent           int64  // no new attempt gets this number or a lower one, even once the key is free
	Resolver, About []byte // who can tell the outcome, and what to ask about
	AskedUntil      int64  // when the latest question ended, or will
	Asks            int64  // how many questions no retry had prompted
}

const retryBit = 0x80

// Append appends the stored form of r. The details take the place of the field
// that the phase has no use for, so a node that knows nothing of them can share
// the store.
func (r *Record) Append(buf []byte) []byte {
	head := byte(r.Phase)
	if r.Retry {
		head |= retryBit
	}
	buf = append(buf, head)
	buf = codec.AppendInt(buf, r.Attempt)
	buf = codec.AppendInt(buf, r.Began)
	buf = codec.AppendInt(buf, r.Lock)
	if r.Lock != 0 {
		buf = codec.AppendInt(buf, r.LockedUntil-r.Began)
	}
	var room [maxMethod + maxPath + 40]byte
	claimID, rest := r.ClaimID, r.appendDetails(room[:0])
	if r.Phase == Done {
		claimID, rest = rest, r.Result
	}
	buf = codec.AppendBytes(buf, r.Fingerprint)
	buf = codec.AppendBytes(buf, r.Owner)
	buf = codec.AppendBytes(buf, claimID)
	buf = codec.AppendBytes(buf, r.Credential)
	return append(buf, rest...)
}

func (r *Record) appendDetails(buf []byte) []byte {
	buf = codec.AppendInt(codec.AppendInt(buf, int64(r.AttemptID)), r.Retention)
	buf = codec.AppendBytes(codec.AppendBytes(buf, r.Method), r.Path)
	resolved := r.Spent != 0 || len(r.Resolver) > 0
	if r.KeptUntil != 0 || len(r.Database) > 0 || resolved {
		buf = codec.AppendInt(buf, r.KeptUntil)
	}
	if len(r.Database) > 0 || resolved {
		buf = codec.AppendBytes(buf, r.Database)
	}
	if resolved {
		buf = codec.AppendInt(codec.AppendInt(codec.AppendInt(buf, r.Spent), r.AskedUntil), r.Asks)
		buf = codec.AppendBytes(codec.AppendBytes(buf, r.Resolver), r.About)
	}
	return buf
}

// Decode reads what [Record.Append] wrote. The record aliases data.
func Decode(data []byte, expires int64) (Record, error) {
	in := codec.NewReader(data)
	head := in.Byte()
	r := Record{Phase: Phase(head &^ retryBit), Retry: head&retryBit != 0, Expires: expires}
	r.Attempt, r.Began, r.Lock = in.Int(), in.Int(), in.Int()
	if r.Lock != 0 {
		r.LockedUntil = r.Began + in.Int()
	}
	r.Fingerprint, r.Owner, r.ClaimID, r.Credential = in.Bytes(), in.Bytes(), in.Bytes(), in.Bytes()
	details := in.Rest()
	if r.Phase == Done {
		details, r.Result, r.ClaimID = r.ClaimID, details, nil
	}
	err := r.readDetails(details)
	if r.Phase == Free && r.Spent == 0 || r.Phase > Done {
		return Record{}, codec.ErrMalformed
	}
	return r, cmp.Or(in.Err(), err)
}

func (r *Record) readDetails(data []byte) error {
	if len(data) == 0 {
		token, _ := strconv.ParseInt(string(r.Owner), 10, 64) // zero if the owner is no token
		r.AttemptID = core.Token(cmp.Or(max(token, 0), r.Began))
		return nil
	}
	in := codec.NewReader(data)
	r.AttemptID, r.Retention, r.Method, r.Path = core.Token(in.Int()), in.Int(), in.Bytes(), in.Bytes()
	if in.More() {
		r.KeptUntil = in.Int()
	}
	if in.More() {
		r.Database = in.Bytes()
	}
	if in.More() {
		r.Spent, r.AskedUntil, r.Asks, r.Resolver, r.About = in.Int(), in.Int(), in.Int(), in.Bytes(), in.Bytes()
	}
	return in.Err()
}

// IsOpen reports whether stored data, of which the first byte is enough, is a
// record that is held and has no result yet.
func IsOpen(data []byte) bool {
	return len(data) > 0 && (Phase(data[0]) == Running || Phase(data[0]) == Abandoned)
}
