package redis

import (
	"bytes"
	"math"
	"strconv"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

const errStreamID command.Error = "ERR Invalid stream ID specified as stream command argument"

// parseID reads "millis-seq", or "millis" with the given sequence number.
func parseID(arg []byte, seq uint64) (collection.ID, bool) {
	before, after, found := bytes.Cut(arg, []byte{'-'})
	millis, err := strconv.ParseUint(string(before), 10, 64)
	if found && err == nil {
		seq, err = strconv.ParseUint(string(after), 10, 64)
	}
	return collection.ID{Millis: millis, Seq: seq}, err == nil
}

// idFrom is parseID that fails the parse.
func idFrom(p *command.Parser, arg []byte, seq uint64) collection.ID {
	id, ok := parseID(arg, seq)
	if !ok {
		p.Fail(errStreamID)
	}
	return id
}

// parseOneID takes an entry's ID.
func parseOneID(p *command.Parser) collection.ID { return idFrom(p, p.Bytes(), 0) }

// parseIDs takes all that remain as IDs.
func parseIDs(p *command.Parser) []collection.ID {
	ids := make([]collection.ID, 0, p.Left())
	for p.More() {
		ids = append(ids, parseOneID(p))
	}
	return ids
}

// newID takes the ID of XADD: "*", "millis-*" or a whole one.
func newID(p *command.Parser) (streams.Numbering, collection.ID) {
	if p.Word("*") {
		return streams.AutoID, collection.ID{}
	}
	arg := p.Bytes()
	if millis, ok := bytes.CutSuffix(arg, []byte("-*")); ok && bytes.IndexByte(millis, '-') < 0 {
		return streams.AutoSeq, idFrom(p, millis, 0)
	}
	return streams.ExactID, idFrom(p, arg, 0)
}

// idOrEdge reads an ID, "-" for the least or "+" for the greatest.
func idOrEdge(p *command.Parser, arg []byte, seq uint64) collection.ID {
	switch string(arg) {
	case "-":
		return collection.ID{}
	case "+":
		return collection.MaxID()
	}
	return idFrom(p, arg, seq)
}

// rangeStart reads the first ID of a range, which a "(" before it leaves out.
func rangeStart(p *command.Parser, arg []byte) collection.ID {
	return rangeBound(p, arg, 0, collection.ID.Next, "ERR invalid start ID for the interval")
}

// rangeEnd reads the last ID of a range, which a "(" before it leaves out.
func rangeEnd(p *command.Parser, arg []byte) collection.ID {
	return rangeBound(p, arg, math.MaxUint64, collection.ID.Previous, "ERR invalid end ID for the interval")
}

func rangeBound(p *command.Parser, arg []byte, seq uint64, inward func(collection.ID) (collection.ID, bool), none command.Error) collection.ID {
	rest, exclusive := bytes.CutPrefix(arg, []byte{'('})
	if !exclusive {
		return idOrEdge(p, arg, seq)
	}
	id, ok := inward(idFrom(p, rest, seq))
	if !ok {
		p.Fail(none)
	}
	return id
}

func answerID(c *command.Call, id collection.ID) {
	var buf [41]byte
	c.Bulk(id.Append(buf[:0]))
}
