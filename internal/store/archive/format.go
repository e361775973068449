package archive

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// The first byte of a key says what it holds. docs/reference/storage-format.md
// describes them. Records sort last, so a new run overlaps nothing and goes
// straight to the lowest level.
const (
	clientTag     = 'c'
	indexTag      = 'k'
	totalsTag     = 'm'
	runTag        = 'r'
	supersededTag = 's'
	recordTag     = 'v'
)

// A Location is a batch and a position in it. Later records have greater ones.
type Location uint64

const positionBits = 20

// MaxBatch is how many records a batch may have.
const MaxBatch = 1<<positionBits - 1

// Start returns the first location of a batch.
func Start(batch uint64) Location { return Location(batch << positionBits) }

// Batch returns the number of the batch.
func (l Location) Batch() uint64 { return uint64(l >> positionBits) }

func (l Location) key(buf []byte, tag byte) []byte {
	return binary.BigEndian.AppendUint64(append(buf, tag), uint64(l))
}

// locationIn reads the location at the end of a key.
func locationIn(key []byte) Location { return Location(binary.BigEndian.Uint64(key[len(key)-8:])) }

func (s Space) append(buf []byte) []byte {
	return append(codec.AppendBytes(buf, s.Namespace), byte(s.DB))
}

// read replaces s, and allocates only if the name is another.
func (s *Space) read(in *codec.Reader) {
	if name := in.Bytes(); string(name) != s.Namespace {
		s.Namespace = string(name)
	}
	s.DB = int(in.Byte())
}

func indexKey(buf []byte, space Space, key []byte) []byte {
	return append(space.append(append(buf, indexTag)), key...)
}

// An indexEntry says where the record of a key is.
type indexEntry struct {
	at      Location
	expires int64
}

func (e indexEntry) append(buf []byte) []byte {
	return codec.AppendInt(codec.AppendInt(buf, int64(e.at)), e.expires)
}

func readIndexEntry(data []byte) (indexEntry, error) {
	in := codec.NewReader(data)
	e := indexEntry{Location(in.Int()), in.Int()}
	return e, in.Err()
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// clientPrefix is followed by the location of each record that may have this client's key.
func clientPrefix(buf, clientKey []byte) []byte {
	return binary.BigEndian.AppendUint32(append(buf, clientTag), crc32.Checksum(clientKey, castagnoli))
}

func (r *Record) append(buf []byte) []byte {
	return append(codec.AppendBytes(codec.AppendInt(r.Space.append(buf), r.Expires), r.Key), r.Data...)
}

// read makes r alias data.
func (r *Record) read(at Location, data []byte) error {
	in := codec.NewReader(data)
	r.Space.read(&in)
	r.At, r.Expires, r.Key, r.Data = at, in.Int(), in.Bytes(), in.Rest()
	return in.Err()
}

func (r *Record) size() int64 { return int64(len(r.Key) + len(r.Data)) }

// due returns the time from which a record with this expiry is gone.
func due(expires int64) int64 {
	if expires == 0 {
		return math.MaxInt64
	}
	return expires
}

// after returns the least key past all that start with prefix, which starts with a tag.
func after(prefix []byte) []byte {
	for prefix[len(prefix)-1] == 0xff {
		prefix = prefix[:len(prefix)-1]
	}
	end := append([]byte(nil), prefix...)
	end[len(end)-1]++
	return end
}
