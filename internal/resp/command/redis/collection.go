package redis

import (
	"errors"
	"math"
	"math/rand/v2"

	"github.com/penstock-gateway/penstock/internal/base/glob"
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// This file holds what the families of collections share.

const errNumKeys command.Error = "ERR numkeys should be greater than 0"

// The flags of most commands on collections.
const (
	reads  = command.Embedded
	writes = command.Embedded | command.Write
	blocks = command.Embedded | command.Write | command.Blocking
)

// keysThenTimeout is the key positions of BLPOP and its like.
var keysThenTimeout = command.KeySpec{First: 1, Last: -2, Step: 1}

// load returns the collection under key, or nil if the key is missing.
func load[T collection.Collection](c *command.Call, key []byte) (T, error) {
	return collection.Load[T](c.Embedded(), key)
}

// on makes a handler of a function that wants the first key's collection.
func on[T collection.Collection](run func(c *command.Call, loaded T) error) func(*command.Call) error {
	return func(c *command.Call) error {
		loaded, err := load[T](c, c.Args[1])
		if err != nil {
			return err
		}
		return run(c, loaded)
	}
}

// loadAfter is load of the first key once a parse has ended well. Redis reports
// most bad arguments before a wrong type.
func loadAfter[T collection.Collection](c *command.Call, p *command.Parser) (loaded T, err error) {
	if err := p.End(); err != nil {
		return loaded, err
	}
	return load[T](c, c.Args[1])
}

func length[T collection.Collection](c *command.Call, loaded T) error {
	c.Count(loaded.Len())
	return nil
}

// newEffect returns an empty effect, valid until the next call.
func newEffect(c *command.Call) collection.Effect { return c.Tx.Scratch() }

// grow applies an effect to the first key's collection and returns how much
// longer that became. If this creates the key, it expires at the given time.
func grow[T collection.Collection](c *command.Call, loaded T, effect collection.Effect, expires int64) (int, error) {
	missing := loaded.Len() == 0
	added, err := collection.Grow(c.Embedded(), c.Args[1], loaded, effect)
	if missing && added > 0 && expires != 0 {
		c.Embedded().SetExpiry(c.Args[1], expires, backend.Synced)
	}
	return added, err
}

// shrink applies an effect that only removes from the collection under key.
func shrink(c *command.Call, key []byte, loaded collection.Collection, effect collection.Effect) (int, error) {
	return collection.Shrink(c.Embedded(), key, loaded, effect)
}

// takeAnswered is shrink for elements that have just been written to the reply. They
// stay if that has grown too long to be sent.
func takeAnswered(c *command.Call, key []byte, loaded collection.Collection, effect collection.Effect) error {
	if c.Full() {
		return command.ErrReplySize
	}
	_, err := shrink(c, key, loaded, effect)
	return err
}

// admitMove asks for both writes of a move from the first key to the second.
func admitMove(c *command.Call, kind backend.Kind) error {
	if err := c.Tx.Admit(c.Args[1], backend.None, backend.Synced); err != nil {
		return err
	}
	return c.Tx.Admit(c.Args[2], kind, backend.Synced)
}

// storeNew replaces whatever the first key holds with a new collection of n
// elements, and answers n.
func storeNew(c *command.Call, kind backend.Kind, effect collection.Effect, n int) error {
	key, adds := c.Args[1], kind
	if n == 0 {
		adds = backend.None
	}
	if err := c.Tx.Admit(key, adds, backend.Synced); err != nil {
		return err
	}
	if c.Tx.Delete(key, backend.Synced); n > 0 {
		c.Embedded().Patch(key, kind, effect)
	}
	c.Count(n)
	return nil
}

// clampRange turns inclusive indexes, negative ones counting from the end, into
// positions from up to but not including to.
func clampRange(start, stop int64, length int) (from, to int) {
	n := int64(length)
	if start < 0 {
		start = max(start+n, 0)
	}
	if stop < 0 {
		stop += n
	}
	if start > stop || start >= n {
		return 0, 0
	}
	return int(start), int(min(stop, n-1) + 1)
}

// page answers one call of HSCAN, SSCAN or ZSCAN. Name gives the element at a
// position, and value, if not nil, what follows it.
func page[T collection.Collection](c *command.Call, name, value func(T, int) string) error {
	p := c.Parse(2)
	s := parseScan(&p, nil)
	loaded, err := load[T](c, c.Args[1])
	// Redis checks the cursor, then the key, and the options only if there is one.
	if bad := p.End(); errors.Is(bad, errCursor) || loaded.Len() > 0 {
		err = bad
	}
	if err != nil {
		return err
	}
	from, to := collection.Page(loaded.Len(), s.cursor, s.count)
	mark, n := c.Mark(), 0
	for i := from; i < to; i++ {
		if s.pattern != nil && !glob.Match(s.pattern, name(loaded, i)) {
			continue
		}
		c.Text(name(loaded, i))
		if n++; value != nil {
			c.Text(value(loaded, i))
			n++
		}
	}
	c.ScanAt(mark, n, uint64(from))
	return nil
}

// startPairs starts a list of n elements that have a second part if paired is set:
// flat in RESP2, and in RESP3 an array each, which [startPair] starts.
func startPairs(c *command.Call, n int, paired bool) {
	if paired && !c.RESP3() {
		n *= 2
	}
	c.Array(n)
}

func startPair(c *command.Call, paired bool) {
	if paired && c.RESP3() {
		c.Array(2)
	}
}

// A draw holds the arguments of HRANDFIELD, SRANDMEMBER and ZRANDMEMBER.
type draw struct {
	single bool  // no count was given
	count  int64 // a negative one allows repeats
	paired bool
}

// parseDraw takes an optional count and after it, unless it is empty, the word with.
func parseDraw(p *command.Parser, with string) draw {
	if !p.More() {
		return draw{single: true}
	}
	if with == "" && p.Left() > 1 {
		p.Fail(command.ErrSyntax)
	}
	d := draw{count: p.Signed()}
	d.paired = p.Left() == 1 && p.Word(with)
	if d.paired && max(d.count, -d.count) > math.MaxInt64/2 {
		p.Fail(command.Error("ERR value is out of range"))
	}
	return d
}

// answer writes elements at random positions below length.
func (d draw) answer(c *command.Call, length int, write func(i int)) error {
	switch {
	case d.single && length == 0:
		c.Null()
	case d.single:
		write(rand.IntN(length))
	case d.count >= 0 || length == 0:
		positions := sample(length, int(min(max(d.count, 0), int64(length))))
		startPairs(c, len(positions), d.paired)
		for _, i := range positions {
			startPair(c, d.paired)
			write(i)
		}
	case -d.count > command.MaxReplySize:
		return command.ErrReplySize
	default:
		startPairs(c, int(-d.count), d.paired)
		for n := d.count; n < 0 && !c.Full(); n++ {
			startPair(c, d.paired)
			write(rand.IntN(length))
		}
	}
	return nil
}

// sample returns n distinct positions below length, at a cost that depends only
// on n: a shuffle that keeps just the places it has disturbed.
func sample(length, n int) []int {
	positions := make([]int, n)
	if n == length {
		for i := range positions {
			positions[i] = i
		}
		return positions
	}
	shift := make(map[int]int, n) // what a place holds, less its own number
	for i := range positions {
		j := i + rand.IntN(length-i)
		positions[i] = j + shift[j]
		shift[j] = i + shift[i] - j
	}
	return positions
}

// answerTexts answers the strings at positions from up to but not including to.
func answerTexts(c *command.Call, from, to int, at func(int) string) error {
	c.Array(to - from)
	for i := from; i < to; i++ {
		c.Text(at(i))
	}
	return nil
}
