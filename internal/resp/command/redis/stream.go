package redis

import (
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

// roughTrimLimit is the most entries that a trim with "~" and no LIMIT drops.
const roughTrimLimit = 10_000

func streamCommands() []command.Command {
	const retention = "MAXLEN|MINID [=|~] threshold [LIMIT n]"
	commands := []command.Command{
		{Name: "XADD", Arity: -5, Flags: writes, Keys: command.OneKey, Run: xadd,
			Syntax:  "key [EX s | PX ms] [NOMKSTREAM] [" + retention + "] [DELAY ms] * | id field value [field value]...",
			Summary: "Appends an entry, which groups get only after the delay. The TTL applies only if this creates the key."},
		{Name: "XTRIM", Arity: -4, Flags: writes, Keys: command.OneKey, Run: xtrim,
			Syntax: "key " + retention, Summary: "Drops the oldest entries."},
		{Name: "XDEL", Arity: -3, Flags: writes, Keys: command.OneKey, Run: on(xdel),
			Syntax: "key id...", Summary: "Removes entries."},
		{Name: "XSETID", Arity: -3, Flags: writes, Keys: command.OneKey, Run: xsetid,
			Syntax: "key id [ENTRIESADDED n] [MAXDELETEDID id]", Summary: "Sets the ID that new entries must exceed."},
		{Name: "XLEN", Arity: 2, Flags: command.Opaque | reads, Keys: command.OneKey, Run: on(length[*collection.Stream]),
			Syntax: "key", Summary: "Counts the entries."},
		{Name: "XRANGE", Arity: -4, Flags: reads, Keys: command.OneKey, Run: xrange(false),
			Syntax: "key start end [COUNT n]", Summary: "Gets a range of entries."},
		{Name: "XREVRANGE", Arity: -4, Flags: reads, Keys: command.OneKey, Run: xrange(true),
			Syntax: "key end start [COUNT n]", Summary: "Gets a range of entries, newest first."},
	}
	return slices.Concat(commands, xreadCommands(), xgroupCommands(), xpendingCommands(), xinfoCommands())
}

// A trimming holds the options that XADD and XTRIM share.
type trimming struct {
	streams.Retention
	given, rough, limited bool
}

// option takes one of them if it is next.
func (t *trimming) option(p *command.Parser) bool {
	if p.Valued("LIMIT", 1) {
		if t.Limit, t.limited = p.Int(), true; t.Limit < 0 {
			p.Fail(command.Error("ERR The LIMIT argument must be >= 0."))
		}
		return true
	}
	byLength := p.Valued("MAXLEN", 1)
	if !byLength && !p.Valued("MINID", 1) {
		return false
	}
	if t.given {
		p.Fail(command.Error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible"))
	}
	if t.rough = p.Valued("~", 1); !t.rough {
		p.Valued("=", 1)
	}
	if t.given, t.ByLength = true, byLength; !byLength {
		t.MinID = parseOneID(p)
	} else if t.MaxLength = p.Int(); t.MaxLength < 0 {
		p.Fail(command.Error("ERR The MAXLEN argument must be >= 0."))
	}
	return true
}

// finish checks the options against each other.
func (t *trimming) finish(p *command.Parser, required bool) {
	switch {
	case t.Limit != 0 && !t.given:
		p.Fail(command.Error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy"))
	case required && !t.given:
		p.Fail(command.Error("ERR syntax error, XTRIM must be called with a trimming strategy"))
	case t.limited && !t.rough:
		p.Fail(command.Error("ERR syntax error, LIMIT cannot be used without the special ~ option"))
	case t.rough && !t.limited:
		t.Limit = roughTrimLimit
	}
}

// parseAddition takes the arguments of XADD that follow the TTL.
func parseAddition(p *command.Parser) (a streams.Addition, create bool) {
	var t trimming
	create = true
options:
	for {
		switch {
		case t.option(p):
		case p.Word("NOMKSTREAM"):
			create = false
		case p.Option("DELAY"):
			a.Delay = p.Between("DELAY", 0, command.MaxMillis)
		default:
			break options
		}
	}
	if p.More() {
		a.Numbering, a.ID = newID(p)
	}
	t.finish(p, false)
	if a.Retention, a.Fields = t.Retention, p.Rest(); len(a.Fields) == 0 || len(a.Fields)%2 != 0 {
		p.Fail(p.Call.WrongArity())
	}
	if a.Numbering == streams.ExactID && a.ID == (collection.ID{}) {
		p.Fail(command.Error("ERR The ID specified in XADD must be greater than 0-0"))
	}
	return a, create
}

func xadd(c *command.Call) error {
	p := c.Parse(2)
	expires := parseLifetime(&p)
	a, create := parseAddition(&p)
	s, err := loadAfter[*collection.Stream](c, &p)
	if err != nil || s == nil && !create {
		c.Null()
		return err
	}
	id, err := streams.Add(c.Embedded(), c.Args[1], a)
	switch {
	case errors.Is(err, streams.ErrIDTooLow):
		return command.Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	case errors.Is(err, streams.ErrNoIDsLeft):
		return command.Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	case err == nil && s == nil && expires != 0:
		c.Embedded().SetExpiry(c.Args[1], expires, backend.Synced)
	}
	answerID(c, id)
	return err
}

func xtrim(c *command.Call) error {
	var t trimming
	p := c.Parse(2)
	for p.More() {
		if !t.option(&p) {
			p.Fail(command.ErrSyntax)
		}
	}
	t.finish(&p, true)
	if err := p.End(); err != nil {
		return err
	}
	return c.Counted(streams.Trim(c.Embedded(), c.Args[1], t.Retention))
}

func xdel(c *command.Call, s *collection.Stream) error {
	p := c.Parse(2)
	ids := parseIDs(&p)
	if err := p.End(); err != nil && s != nil {
		return err
	}
	return c.Counted(streams.Delete(c.Embedded(), c.Args[1], ids...))
}

func xsetid(c *command.Call) error {
	p := c.Parse(2)
	h := collection.History{Last: parseOneID(&p), Added: -1}
	for p.More() {
		switch {
		case p.Valued("ENTRIESADDED", 1):
			if h.Added = p.Int(); h.Added < 0 {
				p.Fail(command.Error("ERR entries_added must be positive"))
			}
		case p.Valued("MAXDELETEDID", 1):
			if h.MaxDeleted = parseOneID(&p); h.Last.Less(h.MaxDeleted) {
				p.Fail(command.Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id"))
			}
		default:
			p.Fail(command.ErrSyntax)
		}
	}
	s, err := loadAfter[*collection.Stream](c, &p)
	if err != nil {
		return err
	}
	if h, err = completeHistory(s, h); err != nil {
		return err
	}
	_, err = shrink(c, c.Args[1], s, collection.PutHistory(newEffect(c), h))
	c.OK()
	return err
}

// completeHistory checks the arguments of XSETID against the stream, and fills
// in those that were left out.
func completeHistory(s *collection.Stream, h collection.History) (collection.History, error) {
	old := s.History()
	switch newest, _ := s.Last(); {
	case s == nil:
		return h, errNoSuchKey
	case h.Last.Less(old.MaxDeleted):
		return h, command.Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case h.Last.Less(newest.ID):
		return h, command.Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case h.Added < 0:
		h.Added = old.Added
	case h.Added < int64(s.Len()):
		return h, command.Error("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	if h.MaxDeleted == (collection.ID{}) {
		h.MaxDeleted = old.MaxDeleted
	}
	return h, nil
}

func xrange(reverse bool) func(*command.Call) error {
	return func(c *command.Call) error {
		low, high := c.Args[2], c.Args[3]
		if reverse {
			low, high = high, low
		}
		p := c.Parse(4)
		first, last, count := rangeStart(&p, low), rangeEnd(&p, high), int64(math.MaxInt64)
		for p.Valued("COUNT", 1) {
			count = p.Int()
		}
		s, err := loadAfter[*collection.Stream](c, &p)
		if s != nil && count <= 0 {
			c.NullArray()
		} else {
			answerEntries(c, s.Range(first, last, reverse), count)
		}
		return err
	}
}

// answerEntries writes an array of up to count entries, or of all if count is zero.
func answerEntries(c *command.Call, entries iter.Seq[collection.Entry], count int64) {
	mark, n := c.Mark(), 0
	for entry := range entries {
		streamEntry(c, entry)
		if n++; int64(n) == count || c.Full() {
			break
		}
	}
	c.ArrayAt(mark, n)
}

func streamEntry(c *command.Call, entry collection.Entry) {
	c.Array(2)
	answerID(c, entry.ID)
	if entry.Fields == nil {
		c.NullArray()
		return
	}
	c.Array(entry.Fields.Len())
	for part := range entry.Fields.All() {
		c.Bulk(part)
	}
}

func answerDeliveries(c *command.Call, batch []streams.Delivery) {
	c.Array(len(batch))
	for _, d := range batch {
		streamEntry(c, d.Entry)
	}
}
