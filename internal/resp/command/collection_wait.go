package command

import (
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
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
func (c *Call) waitingPop() (popping, error) {
	last := len(c.Args) - 1
	p := c.Parse(last)
	pop := popping{keys: c.Args[1:last], waits: true, timeout: p.Timeout()}
	return pop, p.End()
}

// multiPop reads "numkeys key... low|high [COUNT n]", which in the
// blocking form follows a timeout.
func (c *Call) multiPop(low, high string) (popping, error) {
	pop := popping{count: 1, waits: c.cmd.Flags&Blocking != 0}
	p := c.Parse(1)
	if pop.waits {
		p.Bytes()
	}
	pop.keys = p.Keys(p.Size(1, errNumKeys), errSyntax)
	pop.low = p.Either(low, high)
	if p.Valued("COUNT", 1) {
		pop.count = p.Size(1, "ERR count should be greater than 0")
	}
	if err := p.End(); err != nil || !pop.waits {
		return pop, err
	}
	// Redis reports a bad timeout last.
	p = c.Parse(1)
	pop.timeout = p.Timeout()
	p.Rest()
	return pop, p.End()
}

// popFirst hands take the first key that holds a collection. If there is none
// it waits, or answers null.
func popFirst[T collection.Collection](c *Call, pop popping, take func(key []byte, loaded T) error) error {
	for _, key := range pop.keys {
		loaded, err := awaited[T](c, key)
		if err != nil {
			return err
		}
		if loaded.Len() > 0 {
			return take(key, loaded)
		}
	}
	if !pop.waits || !c.await(pop.timeout, never, pop.keys...) {
		c.NullArray()
	}
	return nil
}

// await is Block, and leaves a mark in State if the handler has left nothing.
func (c *Call) await(timeout time.Duration, wake int64, keys ...[]byte) bool {
	if !c.Block(timeout, wake, keys...) {
		return false
	}
	if c.State == nil {
		c.State = true
	}
	return true
}

// hasWaited reports whether an earlier run of the call ended in await.
func (c *Call) hasWaited() bool { return c.State != nil }

// awaited is load for a key that the call may be waiting on. As in Redis, a
// wait goes on when the key is given a value of another type.
func awaited[T collection.Collection](c *Call, key []byte) (T, error) {
	loaded, err := load[T](c, key)
	if c.hasWaited() && errors.Is(err, core.ErrWrongType) {
		err = nil
	}
	return loaded, err
}
