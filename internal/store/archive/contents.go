package archive

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// contents is all that is kept in memory about the records, apart from the
// filter. Once published it is replaced, never changed.
type contents struct {
	last   uint64 // batch
	bytes  int64
	ledger share.Ledger
	runs   []run // by location

	version uint64
	records int64
}

// A run is records of one space and batch, in the order in which they expire.
type run struct {
	Space
	start, end Location
	next       Location // those before it have been swept
	due        int64    // when that one expires
	live       int64    // how many from there on are not superseded
}

func (c *contents) clone() *contents {
	next := &contents{last: c.last, bytes: c.bytes, runs: slices.Clone(c.runs)}
	copyLedger(&next.ledger, &c.ledger)
	return next
}

func copyLedger(to, from *share.Ledger) {
	for i := range to {
		to[i].Store(from[i].Load())
	}
}

func (c *contents) count() {
	for i := range c.runs {
		c.records += c.runs[i].live
	}
}

// charge adds a record to the totals, times 1 or -1.
func (c *contents) charge(r *Record, times int64) {
	c.bytes += times * r.size()
	c.ledger.Add(share.AccountsOf(r.Key, r.Data), times*r.size())
}

// from returns the runs that end after a location.
func (c *contents) from(at Location) []run {
	i, _ := slices.BinarySearchFunc(c.runs, at+1, func(r run, at Location) int { return cmp.Compare(r.end, at) })
	return c.runs[i:]
}

func (c *contents) appendTotals(buf []byte) []byte {
	buf = codec.AppendInt(codec.AppendInt(buf, int64(c.last)), c.bytes)
	for i := range c.ledger {
		buf = codec.AppendInt(buf, c.ledger[i].Load())
	}
	return buf
}

func (r *run) append(buf []byte) []byte {
	buf = r.Space.append(buf)
	for _, n := range []int64{int64(r.end), int64(r.next), r.due, r.live} {
		buf = codec.AppendInt(buf, n)
	}
	return buf
}

func readContents(db *pebble.DB) (*contents, error) {
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: []byte{totalsTag}, UpperBound: []byte{runTag + 1}})
	if err != nil {
		return nil, err
	}
	c := new(contents)
	var r run
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		in := codec.NewReader(it.Value())
		if it.Key()[0] == totalsTag {
			c.last, c.bytes = uint64(in.Int()), in.Int()
			for i := range c.ledger {
				c.ledger[i].Store(in.Int())
			}
		} else {
			r.read(&in)
			r.start, r.end, r.next, r.due, r.live = locationIn(it.Key()), Location(in.Int()), Location(in.Int()), in.Int(), in.Int()
			c.runs = append(c.runs, r)
		}
		err = in.Err()
	}
	return c, errors.Join(err, it.Close())
}
