package redis

import (
	"errors"
	"math"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// A popping holds the arguments of a command that takes from the first of
// several keys that has anything.
type popping struct {
	keys    [][]byte
	low     bool // from the left of a list or the low scores of a sorted set
	count   int
	waits   bool
	timeout time.Duration
}

// waitingPop reads "key... timeout".
func waitingPop(c *command.Call) (popping, error) {
	last := len(c.Args) - 1
	p := c.Parse(last)
	pop := popping{keys: c.Args[1:last], waits: true, timeout: parseTimeout(&p)}
	return pop, p.End()
}

// multiPop reads "numkeys key... low|high [COUNT n]", which in the
// blocking form follows a timeout.
func multiPop(c *command.Call, low, high string) (popping, error) {
	pop := popping{count: 1, waits: c.Command.Flags&command.Blocking != 0}
	p := c.Parse(1)
	if pop.waits {
		p.Bytes()
	}
	pop.keys = p.Keys(p.Size(1, errNumKeys), command.ErrSyntax)
	pop.low = p.Either(low, high)
	if p.Valued("COUNT", 1) {
		pop.count = p.Size(1, "ERR count should be greater than 0")
	}
	if err := p.End(); err != nil || !pop.waits {
		return pop, err
	}
	// Redis reports a bad timeout last.
	p = c.Parse(1)
	pop.timeout = parseTimeout(&p)
	p.Rest()
	return pop, p.End()
}

// popFirst hands take the first key that holds a collection. If there is none
// it waits, or answers null.
func popFirst[T collection.Collection](c *command.Call, pop popping, take func(key []byte, loaded T) error) error {
	for _, key := range pop.keys {
		loaded, err := awaited[T](c, key)
		if err != nil {
			return err
		}
		if loaded.Len() > 0 {
			return take(key, loaded)
		}
	}
	if !pop.waits || !await(c, pop.timeout, never, pop.keys...) {
		c.NullArray()
	}
	return nil
}

// await is block, and leaves a mark in State if the handler has left nothing.
func await(c *command.Call, timeout time.Duration, wake int64, keys ...[]byte) bool {
	if !block(c, timeout, wake, keys...) {
		return false
	}
	if c.State == nil {
		c.State = true
	}
	return true
}

// hasWaited reports whether an earlier run of the call ended in await.
func hasWaited(c *command.Call) bool { return c.State != nil }

// awaited is load for a key that the call may be waiting on. As in Redis, a
// wait goes on when the key is given a value of another type.
func awaited[T collection.Collection](c *command.Call, key []byte) (T, error) {
	loaded, err := load[T](c, key)
	if hasWaited(c) && errors.Is(err, core.ErrWrongType) {
		err = nil
	}
	return loaded, err
}

// block asks to run again when one of keys is written or the time reaches wake.
// If it reports true the handler returns nil, having changed nothing. If false,
// the timeout has passed or the call may not wait, and the handler answers that
// there is nothing. A timeout of zero has no end.
func block(c *command.Call, timeout time.Duration, wake int64, keys ...[]byte) bool {
	if timeout == 0 {
		timeout = core.MaxDuration
	}
	parked := false
	for _, key := range keys {
		parked = c.WaitBudget().Park(c.Tx, key, timeout, wake)
	}
	return parked
}

// parseTimeout takes the seconds of a blocking command, for [block].
func parseTimeout(p *command.Parser) time.Duration {
	seconds, ok := command.ParseFloat(p.Bytes())
	ms := math.Ceil(seconds * 1000)
	switch {
	case !ok:
		p.Fail(command.Error("ERR timeout is not a float or out of range"))
	case ms < 0:
		p.Fail(command.Error("ERR timeout is negative"))
	case ms > math.MaxInt64:
		p.Fail(command.Error("ERR timeout is out of range"))
	default:
		return time.Duration(min(ms, float64(command.MaxMillis))) * time.Millisecond
	}
	return 0
}
