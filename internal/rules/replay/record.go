package replay

import "github.com/penstock-gateway/penstock/internal/codec"

// Phase is how far a record has come. The numbers are part of the on-disk format.
type Phase uint8

// The phases.
const (
	Free      Phase = 0 // there is no record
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
}

const retryBit = 0x80

// Append appends the stored form of r.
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
	buf = codec.AppendBytes(buf, r.Fingerprint)
	buf = codec.AppendBytes(buf, r.Owner)
	buf = codec.AppendBytes(buf, r.ClaimID)
	buf = codec.AppendBytes(buf, r.Credential)
	return append(buf, r.Result...)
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
	r.Result = in.Rest()
	if r.Phase == Free || r.Phase > Done {
		return Record{}, codec.ErrMalformed
	}
	return r, in.Err()
}
