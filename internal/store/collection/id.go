package collection

import (
	"math"
	"strconv"
)

// An ID names a stream entry. IDs grow along a stream, and no entry has the zero ID.
type ID struct {
	Millis, Seq uint64
}

// MaxID returns the greatest ID.
func MaxID() ID { return ID{math.MaxUint64, math.MaxUint64} }

// Less reports whether id comes before other.
func (id ID) Less(other ID) bool {
	return id.Millis < other.Millis || id.Millis == other.Millis && id.Seq < other.Seq
}

// Next returns the ID straight after id, if there is one.
func (id ID) Next() (ID, bool) {
	if id.Seq == math.MaxUint64 {
		return ID{id.Millis + 1, 0}, id.Millis != math.MaxUint64
	}
	return ID{id.Millis, id.Seq + 1}, true
}

// Previous returns the ID straight before id, if there is one.
func (id ID) Previous() (ID, bool) {
	if id.Seq == 0 {
		return ID{id.Millis - 1, math.MaxUint64}, id.Millis != 0
	}
	return ID{id.Millis, id.Seq - 1}, true
}

// Append appends id as Redis writes it, such as 1700000000000-3.
func (id ID) Append(buf []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(buf, id.Millis, 10), '-'), id.Seq, 10)
}

func (id ID) String() string { return string(id.Append(nil)) }
