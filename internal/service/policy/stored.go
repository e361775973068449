package policy

import (
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// This file holds the stored form of counters, which docs/reference/storage-format.md
// describes: one byte that names the form, then varints.

// These forms follow the numbers of [limit.Algorithm].
const (
	markerForm  = 6  // marks a charge ID as used
	penaltyForm = 7  // the end of a penalty, and then a counter
	creditForm  = 9  // marks the ID of a credit as used
	lineForm    = 11 // a pause and tickets, and then a counter or nothing
)

func getCounter(tx backend.Tx, key []byte) (backend.Value, error) {
	v := tx.Get(key)
	if v.Kind != backend.None && v.Kind != backend.Counter {
		return v, core.ErrWrongType
	}
	return v, nil
}

// appendMeter appends the line of m, if it has one, and its counter.
func appendMeter(buf []byte, m *limit.Meter) []byte {
	if m.Line.Empty() {
		return appendCounter(buf, &m.Counter)
	}
	buf = codec.AppendInt(codec.AppendInt(append(buf, lineForm), m.Line.Paused), int64(len(m.Line.Tickets)))
	var last limit.Ticket
	for _, t := range m.Line.Tickets {
		buf = codec.AppendInt(codec.AppendInt(codec.AppendInt(buf, int64(t.Number-last.Number)), t.Need), t.Until-last.Until)
		last = t
	}
	if m.Counter.Algorithm == 0 {
		return buf
	}
	return appendCounter(buf, &m.Counter)
}

func hasLine(data []byte) bool { return len(data) > 0 && data[0] == lineForm }

// readMeter is readCounter for a counter that may follow a line.
func readMeter(m *limit.Meter, data []byte) (totals []byte, err error) {
	m.Line.Paused, m.Line.Tickets = 0, m.Line.Tickets[:0]
	if !hasLine(data) {
		return readCounter(&m.Counter, data)
	}
	in := codec.NewReader(data[1:])
	m.Line.Paused = in.Int()
	var t limit.Ticket
	for n := in.Int(); n > 0 && in.More(); n-- {
		t = limit.Ticket{Number: t.Number + core.Token(in.Int()), Need: in.Int(), Until: t.Until + in.Int()}
		m.Line.Tickets = append(m.Line.Tickets, t)
	}
	if data = in.Rest(); in.Err() != nil {
		return nil, in.Err()
	}
	return readCounter(&m.Counter, data)
}

// appendCounter appends c. Totals may follow a Calendar counter.
func appendCounter(buf []byte, c *limit.Counter) []byte {
	if c.Closed != 0 {
		buf = codec.AppendInt(append(buf, penaltyForm), c.Closed)
	}
	buf = append(buf, byte(c.Algorithm))
	if c.Algorithm == limit.Prepaid {
		return codec.AppendInt(codec.AppendInt(buf, c.Credited), c.Used)
	}
	if c.Algorithm == limit.Concurrent {
		var last limit.Permit // neighbours are close, so their differences are short
		for _, p := range c.Permits {
			buf = codec.AppendInt(codec.AppendInt(buf, int64(p.Token-last.Token)), p.Until-last.Until)
			last = p
		}
		return buf
	}
	buf = codec.AppendInt(codec.AppendInt(codec.AppendInt(buf, c.Start), c.Period), c.Used)
	switch c.Algorithm {
	case limit.Sliding:
		buf = codec.AppendInt(buf, c.Previous)
	case limit.Bucket:
		buf = codec.AppendInt(buf, c.Fraction)
	case limit.Calendar:
		buf = codec.AppendInt(buf, c.Deadline)
	}
	return buf
}

// readCounter fills c from data, which is empty for a missing key. It returns
// the totals unread, as a check needs them only when a period ends.
func readCounter(c *limit.Counter, data []byte) (totals []byte, err error) {
	*c = limit.Counter{Permits: c.Permits[:0]}
	if len(data) == 0 {
		return nil, nil
	}
	in := codec.NewReader(data)
	form := in.Byte()
	if form == penaltyForm {
		c.Closed, form = in.Int(), in.Byte()
	}
	if c.Algorithm = limit.Algorithm(form); c.Algorithm == limit.Concurrent {
		for p := (limit.Permit{}); in.More(); {
			p.Token += core.Token(in.Int())
			p.Until += in.Int()
			c.Permits = append(c.Permits, p)
		}
		return nil, in.Err()
	}
	if c.Algorithm == limit.Prepaid {
		c.Credited, c.Used = in.Int(), in.Int()
		return nil, in.Err()
	}
	c.Start, c.Period, c.Used = in.Int(), in.Int(), in.Int()
	switch c.Algorithm {
	case limit.Fixed:
	case limit.Sliding:
		c.Previous = in.Int()
	case limit.Bucket:
		c.Fraction = in.Int()
	case limit.Calendar:
		c.Deadline = in.Int()
	default:
		return nil, core.ErrWrongType
	}
	if c.Period <= 0 {
		return nil, codec.ErrMalformed
	}
	return in.Rest(), in.Err()
}

func appendTotals(buf []byte, totals []limit.Total) []byte {
	for _, t := range totals {
		for _, n := range [...]int64{t.Start, t.Period, t.Used, t.Deadline} {
			buf = codec.AppendInt(buf, n)
		}
	}
	return buf
}

func readTotals(data []byte) ([]limit.Total, error) {
	var totals []limit.Total
	in := codec.NewReader(data)
	for in.More() {
		totals = append(totals, limit.Total{Start: in.Int(), Period: in.Int(), Used: in.Int(), Deadline: in.Int()})
	}
	return totals, in.Err()
}

func appendMarker(buf []byte, permit core.Token) []byte {
	return codec.AppendInt(append(buf, markerForm), int64(permit))
}

func readMarker(data []byte) (permit core.Token, err error) {
	in := codec.NewReader(data)
	if in.Byte() != markerForm {
		return 0, core.ErrWrongType
	}
	return core.Token(in.Int()), in.Err()
}
