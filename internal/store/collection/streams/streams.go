// Package streams holds the operations on streams and consumer groups, as typed
// functions over a transaction. The RESP commands only translate to them.
//
// Times are Unix milliseconds and durations milliseconds, as in the back end.
// An operation that fails has changed nothing. Entries that one returns may be
// kept after the transaction.
package streams

import (
	"errors"
	"math"

	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// The refusals, beside the back end's errors and core.ErrWrongType.
var (
	ErrNoStream    = errors.New("no such stream")
	ErrNoGroup     = errors.New("no such consumer group")
	ErrGroupExists = errors.New("consumer group already exists")
	ErrIDTooLow    = errors.New("ID is not above the stream's last")
	ErrNoIDsLeft   = errors.New("stream has used its last ID")
)

// Numbering says how much of a new entry's ID the stream chooses.
type Numbering uint8

// The numberings.
const (
	AutoID  Numbering = iota // the wall clock, or just above the last ID
	AutoSeq                  // the given milliseconds and the next free sequence number
	ExactID
)

// An Addition is an entry to add.
type Addition struct {
	Numbering Numbering
	ID        collection.ID
	Fields    [][]byte // names and values in turn, at least one pair
	Delay     int64    // how long groups are kept from it
	Retention Retention
}

// Retention says which of a stream's oldest entries to drop, whether or not
// they have been delivered. The zero value keeps all.
type Retention struct {
	ByLength  bool
	MaxLength int64
	MinID     collection.ID // unless ByLength
	Limit     int64         // the most to drop in one call; zero means no limit
}

// excess counts the entries to drop from s and, unless it is zero, an entry
// that is about to be added.
func (r Retention) excess(s *collection.Stream, adding collection.ID) int {
	length := int64(s.Len())
	if adding != (collection.ID{}) {
		length++
	}
	most := length
	if r.Limit > 0 {
		most = min(most, r.Limit)
	}
	if r.ByLength {
		return int(min(most, max(length-r.MaxLength, 0)))
	}
	last, ok := r.MinID.Previous()
	if !ok {
		return 0
	}
	if adding != (collection.ID{}) && adding.Less(r.MinID) {
		return int(most)
	}
	n := 0
	for range s.Range(collection.ID{}, last, false) {
		if n++; int64(n) == most {
			break
		}
	}
	return n
}

// Add appends an entry, creating the stream if need be, and returns its ID.
func Add(tx collection.Tx, key []byte, a Addition) (collection.ID, error) {
	s, err := collection.Load[*collection.Stream](tx, key)
	if err != nil {
		return collection.ID{}, err
	}
	id, err := a.idAfter(s.History().Last, tx.Wall())
	if err != nil {
		return collection.ID{}, err
	}
	var due int64
	if a.Delay > 0 {
		due = tx.Now() + min(a.Delay, math.MaxInt64-tx.Now())
	}
	effect := collection.AddEntry(tx.Scratch(), id, due, a.Fields)
	if n := a.Retention.excess(s, id); n > 0 {
		effect = collection.TrimEntries(effect, n)
	}
	_, err = collection.Grow(tx, key, s, effect)
	return id, err
}

func (a *Addition) idAfter(last collection.ID, wall int64) (collection.ID, error) {
	next, ok := last.Next()
	if !ok {
		return collection.ID{}, ErrNoIDsLeft
	}
	id := a.ID
	switch a.Numbering {
	case AutoID:
		if id = (collection.ID{Millis: uint64(max(wall, 0))}); id.Less(next) {
			id = next
		}
	case AutoSeq:
		if id.Seq = 0; id.Millis == next.Millis {
			id = next
		}
	}
	if id.Less(next) {
		return collection.ID{}, ErrIDTooLow
	}
	return id, nil
}

// Trim drops the oldest entries and returns how many. A missing stream has none.
func Trim(tx collection.Tx, key []byte, r Retention) (int, error) {
	s, err := collection.Load[*collection.Stream](tx, key)
	if err != nil {
		return 0, err
	}
	n := r.excess(s, collection.ID{})
	if n == 0 {
		return 0, nil
	}
	return collection.Shrink(tx, key, s, collection.TrimEntries(tx.Scratch(), n))
}

// Delete removes entries and returns how many were there. One that is pending
// stays so until it is acknowledged or someone tries to claim it.
func Delete(tx collection.Tx, key []byte, ids ...collection.ID) (int, error) {
	s, err := collection.Load[*collection.Stream](tx, key)
	if err != nil {
		return 0, err
	}
	effect := collection.Effect(tx.Scratch())
	for _, id := range ids {
		if _, ok := s.Entry(id); ok {
			effect = collection.DeleteEntry(effect, id)
		}
	}
	return collection.Shrink(tx, key, s, effect)
}

// Open returns the stream under key for reading, or [ErrNoStream].
func Open(tx collection.Tx, key []byte) (*collection.Stream, error) {
	s, err := collection.Load[*collection.Stream](tx, key)
	if err == nil && s == nil {
		err = ErrNoStream
	}
	return s, err
}
