package command

import (
	"bytes"
	"math"
	"strconv"

	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

const errStreamID Error = "ERR Invalid stream ID specified as stream command argument"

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
func (p *Parser) idFrom(arg []byte, seq uint64) collection.ID {
	id, ok := parseID(arg, seq)
	if !ok {
		p.Fail(errStreamID)
	}
	return id
}

// ID takes an entry's ID.
func (p *Parser) ID() collection.ID { return p.idFrom(p.Bytes(), 0) }

// IDs takes all that remain as IDs.
func (p *Parser) IDs() []collection.ID {
	ids := make([]collection.ID, 0, p.Left())
	for p.More() {
		ids = append(ids, p.ID())
	}
	return ids
}

// newID takes the ID of XADD: "*", "millis-*" or a whole one.
func (p *Parser) newID() (streams.Numbering, collection.ID) {
	if p.Word("*") {
		return streams.AutoID, collection.ID{}
	}
	arg := p.Bytes()
	if millis, ok := bytes.CutSuffix(arg, []byte("-*")); ok && bytes.IndexByte(millis, '-') < 0 {
		return streams.AutoSeq, p.idFrom(millis, 0)
	}
	return streams.ExactID, p.idFrom(arg, 0)
}

// idOrEdge reads an ID, "-" for the least or "+" for the greatest.
func (p *Parser) idOrEdge(arg []byte, seq uint64) collection.ID {
	switch string(arg) {
	case "-":
		return collection.ID{}
	case "+":
		return collection.MaxID()
	}
	return p.idFrom(arg, seq)
}

// rangeStart reads the first ID of a range, which a "(" before it leaves out.
func (p *Parser) rangeStart(arg []byte) collection.ID {
	return p.rangeBound(arg, 0, collection.ID.Next, "ERR invalid start ID for the interval")
}

// rangeEnd reads the last ID of a range, which a "(" before it leaves out.
func (p *Parser) rangeEnd(arg []byte) collection.ID {
	return p.rangeBound(arg, math.MaxUint64, collection.ID.Previous, "ERR invalid end ID for the interval")
}

func (p *Parser) rangeBound(arg []byte, seq uint64, inward func(collection.ID) (collection.ID, bool), none Error) collection.ID {
	rest, exclusive := bytes.CutPrefix(arg, []byte{'('})
	if !exclusive {
		return p.idOrEdge(arg, seq)
	}
	id, ok := inward(p.idFrom(rest, seq))
	if !ok {
		p.Fail(none)
	}
	return id
}

func (c *Call) id(id collection.ID) {
	var buf [41]byte
	c.Bulk(id.Append(buf[:0]))
}
