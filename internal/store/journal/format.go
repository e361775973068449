package journal

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
)

// Version is the format that this package writes, and the newest it reads.
// docs/reference/storage-format.md describes it.
const Version = 2

// RecordsPrefix starts the names of the files that lie beside a journal and hold
// its completed idempotency records.
const RecordsPrefix = "records."

// Why a journal does not open.
var (
	ErrLocked = errors.New("in use by another process")
	ErrNewer  = errors.New("written by a newer release of Penstock")
)

// A DamageError names stored data that was durable and is no longer right.
type DamageError struct {
	Path   string
	Offset int64
	Reason string
}

// Somewhere is the offset of damage whose place in the file is not known.
const Somewhere = -1

func (e *DamageError) Error() string {
	if e.Offset == Somewhere {
		return fmt.Sprintf("%s is damaged: %s", e.Path, e.Reason)
	}
	return fmt.Sprintf("%s is damaged at offset %d: %s", e.Path, e.Offset, e.Reason)
}

// Advise adds to a [DamageError] what can be done about it.
func Advise(err error) error {
	if _, damaged := errors.AsType[*DamageError](err); damaged {
		return fmt.Errorf(`%w; "penstock repair" salvages what is left`, err)
	}
	return err
}

// A fileID names a file. Snapshot n holds everything before log n.
type fileID struct {
	kind   fileKind
	number uint64
}

type fileKind string

const (
	logFile      fileKind = "log"
	snapshotFile fileKind = "snapshot"

	// A file has this suffix until it may be trusted.
	draftSuffix = ".tmp"
)

func (id fileID) name() string { return fmt.Sprintf("%016x.%s", id.number, id.kind) }

func parseName(name string) (fileID, bool) {
	digits, kind, _ := strings.Cut(name, ".")
	number, err := strconv.ParseUint(digits, 16, 64)
	id := fileID{fileKind(kind), number}
	return id, err == nil && (id.kind == logFile || id.kind == snapshotFile) && id.name() == name
}

const (
	magic           = "PENSTOCK"
	fileHeaderSize  = 32
	frameHeaderSize = 24
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A salt is mixed into the checksums of one file's frame headers, so that
// neither a stored value nor a block left over from another file can pass for
// a frame.
type salt uint32

func newFileHeader(id fileID) ([]byte, salt) {
	h := make([]byte, fileHeaderSize)
	copy(h, magic)
	le.PutUint32(h[8:], Version)
	copy(h[12:16], id.kind)
	le.PutUint64(h[16:], id.number)
	_, _ = rand.Read(h[24:28]) // never fails
	le.PutUint32(h[28:], crc32.Checksum(h[:28], castagnoli))
	return h, salt(le.Uint32(h[24:]))
}

var errBadHeader = errors.New("bad file header")

func parseFileHeader(h []byte, id fileID) (salt, error) {
	if string(h[:8]) != magic || le.Uint32(h[28:]) != crc32.Checksum(h[:28], castagnoli) {
		return 0, errBadHeader
	}
	if version := le.Uint32(h[8:]); version > Version {
		return 0, fmt.Errorf("%w (format %d; this one reads up to %d)", ErrNewer, version, Version)
	}
	if h[12] != id.kind[0] || le.Uint64(h[16:]) != id.number {
		return 0, errBadHeader
	}
	return salt(le.Uint32(h[24:])), nil
}

// A frameHeader precedes a payload of whole operations.
type frameHeader struct {
	length   uint64
	synced   uint64 // how much of the file was durable when this was written
	checksum uint32
}

// seal fills in the header at the front of frame, which will lie at offset.
func (s salt) seal(frame []byte, offset, synced int64) {
	payload := frame[frameHeaderSize:]
	le.PutUint64(frame, uint64(len(payload)))
	le.PutUint64(frame[8:], uint64(synced))
	le.PutUint32(frame[16:], crc32.Checksum(payload, castagnoli))
	le.PutUint32(frame[20:], s.sum(frame, offset))
}

func (s salt) parse(h []byte, offset int64) (frameHeader, bool) {
	header := frameHeader{length: le.Uint64(h), synced: le.Uint64(h[8:]), checksum: le.Uint32(h[16:])}
	return header, plausible(h, offset) && le.Uint32(h[20:]) == s.sum(h, offset)
}

func plausible(h []byte, offset int64) bool {
	synced := le.Uint64(h[8:])
	return synced >= fileHeaderSize && synced <= uint64(offset)
}

func (s salt) sum(h []byte, offset int64) uint32 {
	return crc32.Update(uint32(s)^uint32(offset), castagnoli, h[:20])
}

// saltOf returns the salt under which a frame header is right, by running its
// checksum backwards.
func saltOf(h []byte, offset int64) salt {
	crc := ^le.Uint32(h[20:])
	for _, b := range slices.Backward(h[:20]) {
		for range 8 {
			if crc>>31 == 1 {
				crc = (crc^crc32.Castagnoli)<<1 | 1
			} else {
				crc <<= 1
			}
		}
		crc ^= uint32(b)
	}
	return salt(^crc ^ uint32(offset))
}
