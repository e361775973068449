package collection

import (
	"encoding/binary"
	"math"

	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// An Effect is a run of steps that change one collection. Functions such as
// [PutField] add a step in the manner of append. Steps record outcomes: the
// member that was drawn, the sum that was reached, the time that was read.
type Effect []byte

// The first byte of each step. These numbers are part of the on-disk format.
const (
	stepPutField    = 0x10
	stepDeleteField = 0x11

	stepPushFront  = 0x20
	stepPushBack   = 0x21
	stepTrimList   = 0x22
	stepReplaceAt  = 0x23
	stepInsertAt   = 0x24
	stepRemoveItem = 0x25

	stepAddMember    = 0x30
	stepRemoveMember = 0x31

	stepPutScore    = 0x40
	stepDeleteScore = 0x41
	stepDeleteRanks = 0x42

	stepAddEntry    = 0x50
	stepDeleteEntry = 0x51
	stepTrimEntries = 0x52
	stepPutHistory  = 0x53

	stepPutGroup       = 0x60
	stepUseGroup       = 0x61
	stepDeleteGroup    = 0x62
	stepAdvance        = 0x63
	stepHold           = 0x64
	stepPutReads       = 0x65
	stepDeletePending  = 0x66
	stepPutConsumer    = 0x67
	stepDeleteConsumer = 0x68
	stepPutPending     = 0x69
)

// text is what effects are built from: an argument, or an element read back.
type text interface{ ~string | ~[]byte }

func (e Effect) step(code byte) Effect { return append(e, code) }
func (e Effect) int(n int64) Effect    { return codec.AppendInt(e, n) }

func (e Effect) name(s string) Effect { return codec.AppendBytes(e, s) }

func (e Effect) float(f float64) Effect {
	return binary.LittleEndian.AppendUint64(e, math.Float64bits(f))
}

func (e Effect) id(id ID) Effect { return e.int(int64(id.Millis)).int(int64(id.Seq)) }

func readID(r *codec.Reader) ID { return ID{uint64(r.Int()), uint64(r.Int())} }

func readFloat(r *codec.Reader) float64 {
	var bits uint64
	for shift := 0; shift < 64; shift += 8 {
		bits |= uint64(r.Byte()) << shift
	}
	return math.Float64frombits(bits)
}

// saveChunk is the size at which Save ends one effect and starts the next.
const saveChunk = 64 << 10

// A saver cuts a long run of steps into effects of bounded size.
type saver struct {
	buf   Effect
	scope Effect // the steps that each further effect starts with
	emit  func([]byte)
}

// keep takes back buf with steps appended.
func (s *saver) keep(buf Effect) {
	if s.buf = buf; len(buf) >= saveChunk+len(s.scope) {
		s.emit(buf)
		s.buf = append(buf[:0], s.scope...)
	}
}

// within adds steps that name a group or consumer for those that follow.
func (s *saver) within(scope Effect) {
	s.scope = scope
	s.keep(append(s.buf, scope...))
}

func (s *saver) flush() {
	if len(s.buf) > 0 {
		s.emit(s.buf)
	}
}
