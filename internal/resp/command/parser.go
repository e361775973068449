package command

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/glob"
)

// A Parser takes arguments off the front of a call. After a failure every read
// returns zero and More is false, so one call of End after the last is enough:
//
//	p := c.Parse(2)
//	ttl := p.Millis("ttl_ms")
//	for p.More() {
//		switch {
//		case p.Option("COST"):
//			cost = p.Between("COST", 1, core.MaxCount)
//		default:
//			p.Fail(errSyntax)
//		}
//	}
//	if err := p.End(); err != nil {
type Parser struct {
	call *Call
	args [][]byte
	err  error
}

// Parse returns a parser of the arguments from position from on.
func (c *Call) Parse(from int) Parser {
	c.options = c.options[:0]
	return Parser{call: c, args: c.Args[from:]}
}

// More reports whether arguments remain.
func (p *Parser) More() bool { return len(p.args) > 0 }

// Left returns how many arguments remain.
func (p *Parser) Left() int { return len(p.args) }

// Fail ends the parse with err, unless it has failed before.
func (p *Parser) Fail(err error) {
	if p.err == nil {
		p.args, p.err = nil, err
	}
}

// End returns the first failure, or a syntax error if arguments remain.
func (p *Parser) End() error {
	if p.More() {
		p.Fail(errSyntax)
	}
	return p.err
}

// Word takes the next argument if it is word, which is given in upper case.
func (p *Parser) Word(word string) bool {
	if !p.More() || !isWord(p.args[0], word) {
		return false
	}
	p.args = p.args[1:]
	return true
}

// Option is Word for a word that may not be repeated.
func (p *Parser) Option(word string) bool {
	if !p.Word(word) {
		return false
	}
	if p.call.given(word) {
		p.Fail(errorf("ERR syntax error, %s is given twice", word))
	}
	p.call.options = append(p.call.options, word)
	return true
}

// given reports whether the call's parser has taken the option word.
func (c *Call) given(word string) bool { return slices.Contains(c.options, word) }

// Bytes takes one argument.
func (p *Parser) Bytes() []byte {
	if !p.More() {
		p.Fail(errSyntax)
		return nil
	}
	arg := p.args[0]
	p.args = p.args[1:]
	return arg
}

// Rest takes all that remain.
func (p *Parser) Rest() [][]byte {
	args := p.args
	p.args = nil
	return args
}

// Int takes an integer.
func (p *Parser) Int() int64 { return p.IntOr(math.MinInt64, math.MaxInt64, errNotInteger) }

// IntOr takes an integer from low to high, and fails with err on anything else.
func (p *Parser) IntOr(low, high int64, err Error) int64 {
	n, ok := parseInt(p.Bytes())
	if !ok || n < low || n > high {
		p.Fail(err)
		return 0
	}
	return n
}

// Between takes an integer from low to high, and calls it name in the error.
func (p *Parser) Between(name string, low, high int64) int64 {
	n, ok := parseInt(p.Bytes())
	if !ok || n < low || n > high {
		p.Fail(errorf("ERR %s must be an integer from %d to %d", name, low, high))
		return 0
	}
	return n
}

// Float takes a double, which may be infinite.
func (p *Parser) Float() float64 {
	f, ok := parseFloat(p.Bytes())
	if !ok {
		p.Fail(errNotFloat)
		return 0
	}
	return f
}

const maxMillis = int64(core.MaxDuration / time.Millisecond)

// Millis takes a positive number of milliseconds.
func (p *Parser) Millis(name string) time.Duration {
	return time.Duration(p.Between(name, 1, maxMillis)) * time.Millisecond
}

// Wait takes the milliseconds of a WAIT option.
func (p *Parser) Wait() time.Duration {
	if p.call.nested {
		p.Fail(errCannotWait)
	}
	return p.Millis("WAIT")
}

// Token takes a token. Zero is one that holds nothing.
func (p *Parser) Token() core.Token {
	return core.Token(p.Between("token", 0, math.MaxInt64))
}

// Timeout takes the seconds of a blocking command, for [Call.Block].
func (p *Parser) Timeout() time.Duration {
	seconds, ok := parseFloat(p.Bytes())
	ms := math.Ceil(seconds * 1000)
	switch {
	case !ok:
		p.Fail(Error("ERR timeout is not a float or out of range"))
	case ms < 0:
		p.Fail(Error("ERR timeout is negative"))
	case ms > math.MaxInt64:
		p.Fail(Error("ERR timeout is out of range"))
	default:
		return time.Duration(min(ms, float64(maxMillis))) * time.Millisecond
	}
	return 0
}

// Lifetime takes "EX seconds" or "PX milliseconds" if one is next, and returns
// when a key made now would expire. Otherwise it returns zero, meaning never.
func (p *Parser) Lifetime() int64 {
	switch {
	case p.Word("EX"):
		return p.deadline(inSeconds)
	case p.Word("PX"):
		return p.deadline(inMillis)
	}
	return 0
}

// A timeForm is one of the four ways to say when a key expires.
type timeForm struct {
	unit     int64 // in milliseconds
	absolute bool
}

var (
	inSeconds = timeForm{unit: 1000}
	inMillis  = timeForm{unit: 1}
	atSeconds = timeForm{unit: 1000, absolute: true}
	atMillis  = timeForm{unit: 1, absolute: true}
)

// deadline takes a positive time in the given form.
func (p *Parser) deadline(form timeForm) int64 {
	at, err := p.call.positiveDeadline(p.Bytes(), form)
	if err != nil {
		p.Fail(err)
	}
	return at
}

// ScanArgs holds the arguments that SCAN and its relatives share.
type ScanArgs struct {
	cursor  uint64
	count   int
	pattern []byte // nil matches everything
}

// Scan takes a cursor and its MATCH and COUNT. Other, if not nil, is offered
// every further option and reports whether it took it.
func (p *Parser) Scan(other func() bool) ScanArgs {
	cursor, err := strconv.ParseUint(string(p.Bytes()), 10, 64)
	if err != nil {
		p.Fail(errCursor)
	}
	s := ScanArgs{cursor: cursor, count: 10}
	for p.More() {
		switch {
		case p.Word("MATCH"):
			s.pattern = p.Bytes()
		case p.Word("COUNT"):
			if s.count = int(min(p.Int(), math.MaxInt32)); s.count < 1 {
				p.Fail(errSyntax)
			}
		case other == nil || !other():
			p.Fail(errSyntax)
		}
	}
	return s
}

func (s ScanArgs) matches(name []byte) bool { return s.pattern == nil || glob.Match(s.pattern, name) }

// ScanAt makes the reply of a scan from the n elements written since mark.
func (r *Reply) ScanAt(mark, n int, next uint64) {
	var buf [20]byte
	elements := append([]byte(nil), r.buf[mark:]...)
	r.buf = r.buf[:mark]
	r.Array(2)
	r.Bulk(strconv.AppendUint(buf[:0], next, 10))
	r.Array(n)
	r.buf = append(r.buf, elements...)
}

// isWord reports whether arg is word, which is given in upper case.
func isWord(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, b := range arg {
		if upper(b) != word[i] {
			return false
		}
	}
	return true
}

func upper(b byte) byte {
	if 'a' <= b && b <= 'z' {
		return b - 'a' + 'A'
	}
	return b
}
