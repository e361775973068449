package command

import (
	"math"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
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
//			p.Fail(ErrSyntax)
//		}
//	}
//	if err := p.End(); err != nil {
type Parser struct {
	Call *Call

	args [][]byte
	err  error
}

// Parse returns a parser of the arguments from position from on.
func (c *Call) Parse(from int) Parser {
	c.options = c.options[:0]
	return Parser{Call: c, args: c.Args[from:]}
}

// More reports whether arguments remain.
func (p *Parser) More() bool { return len(p.args) > 0 }

// Left returns how many arguments remain.
func (p *Parser) Left() int { return len(p.args) }

// Peek returns the arguments that remain, without taking them.
func (p *Parser) Peek() [][]byte { return p.args }

// Err returns the first failure so far.
func (p *Parser) Err() error { return p.err }

// Fail ends the parse with err, unless it has failed before.
func (p *Parser) Fail(err error) {
	if p.err == nil {
		p.args, p.err = nil, err
	}
}

// End returns the first failure, or a syntax error if arguments remain.
func (p *Parser) End() error {
	if p.More() {
		p.Fail(ErrSyntax)
	}
	return p.err
}

// Word takes the next argument if it is word, which is given in upper case.
func (p *Parser) Word(word string) bool {
	if !p.More() || !IsWord(p.args[0], word) {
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
	if p.Call.given(word) {
		p.Fail(Errorf("ERR syntax error, %s is given twice", word))
	}
	p.Call.options = append(p.Call.options, word)
	return true
}

// given reports whether the call's parser has taken the option word.
func (c *Call) given(word string) bool { return slices.Contains(c.options, word) }

// Bytes takes one argument.
func (p *Parser) Bytes() []byte {
	if !p.More() {
		p.Fail(ErrSyntax)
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
func (p *Parser) Int() int64 { return p.IntOr(math.MinInt64, math.MaxInt64, ErrNotInteger) }

// IntOr takes an integer from low to high, and fails with err on anything else.
func (p *Parser) IntOr(low, high int64, err Error) int64 {
	n, ok := ParseInt(p.Bytes())
	if !ok || n < low || n > high {
		p.Fail(err)
		return 0
	}
	return n
}

// Between takes an integer from low to high, and calls it name in the error.
func (p *Parser) Between(name string, low, high int64) int64 {
	n, ok := ParseInt(p.Bytes())
	if !ok || n < low || n > high {
		p.Fail(Errorf("ERR %s must be an integer from %d to %d", name, low, high))
		return 0
	}
	return n
}

// Float takes a double, which may be infinite.
func (p *Parser) Float() float64 {
	f, ok := ParseFloat(p.Bytes())
	if !ok {
		p.Fail(ErrNotFloat)
		return 0
	}
	return f
}

// MaxMillis is the longest duration that an argument may give.
const MaxMillis = int64(core.MaxDuration / time.Millisecond)

// Millis takes a positive number of milliseconds.
func (p *Parser) Millis(name string) time.Duration {
	return time.Duration(p.Between(name, 1, MaxMillis)) * time.Millisecond
}

// Wait takes the milliseconds of a WAIT option.
func (p *Parser) Wait() time.Duration {
	if p.Call.nested {
		p.Fail(errCannotWait)
	}
	return p.Millis("WAIT")
}

// Database takes the number of a database.
func (p *Parser) Database() int {
	db := p.Int()
	if db < 0 || db >= backend.Databases {
		p.Fail(errDatabase)
		return 0
	}
	return int(db)
}

// Size takes a count from low up, and fails with err on anything else. No
// collection is long enough for the cut to an int to matter.
func (p *Parser) Size(low int64, err Error) int {
	return int(min(p.IntOr(low, math.MaxInt64, err), math.MaxInt))
}

// Signed takes an integer that can be negated.
func (p *Parser) Signed() int64 {
	n := p.Int()
	if n == math.MinInt64 {
		p.Fail(Errorf("ERR value is out of range, value must between %d and %d", int64(-math.MaxInt64), int64(math.MaxInt64)))
	}
	return n
}

// Keys takes n arguments, and fails with err if there are fewer.
func (p *Parser) Keys(n int, err Error) [][]byte {
	if n > p.Left() {
		p.Fail(err)
		return nil
	}
	keys := p.args[:n]
	p.args = p.args[n:]
	return keys
}

// Valued is Word for a word that needs n more arguments. Without them it is
// left for the caller to refuse, as Redis does.
func (p *Parser) Valued(word string, n int) bool { return p.Left() > n && p.Word(word) }

// Either takes one of two words and reports whether it was the first.
func (p *Parser) Either(first, second string) bool {
	if p.Word(first) {
		return true
	}
	if !p.Word(second) {
		p.Fail(ErrSyntax)
	}
	return false
}

// Token takes a token. Zero is one that holds nothing.
func (p *Parser) Token() core.Token {
	return core.Token(p.Between("token", 0, math.MaxInt64))
}

// IsWord reports whether arg is word, which is given in upper case.
func IsWord(arg []byte, word string) bool {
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
