package valkeystore

import (
	_ "embed"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/valkey-io/valkey-go"
)

//go:embed commit.lua
var commitSource string

var commitScript = newScript(commitSource)

// callFor returns the call that carries a group of requests.
func (s *Store) callFor(requests []*request) scriptCall {
	cells, latest := 0, int64(math.MaxInt64)
	for _, r := range requests {
		if cells += len(r.items); r.flags&flagWrite != 0 { // the others may not have run yet
			latest = min(latest, r.latest)
		}
	}
	c := scriptCall{keys: make([]string, 0, cells)}
	for _, r := range requests {
		for i := range r.items {
			c.keys = append(c.keys, r.items[i].name)
		}
	}
	if requests[0].bare {
		return c
	}

	c.script, c.args = commitScript, make([]string, 4, 4+3*cells)
	plan := make([]byte, 0, cells)
	for _, r := range requests {
		for i := range r.items {
			it := &r.items[i]
			c.args, plan = append(c.args, it.expected), append(plan, it.flags)
			if it.flags&flagKeep != 0 {
				c.args = append(c.args, it.content)
			} else if it.flags&flagWrite != 0 {
				c.args = append(c.args, it.content, it.life)
			}
		}
	}
	copy(c.args, []string{s.bus.wakeChannel, s.scheduler.holder, strconv.FormatInt(latest, 10), string(plan)})
	return c
}

var errAnswer = errors.New("the answer to a commit is malformed")

// readAnswer hands the reply of a call out to its requests.
func (s *Store) readAnswer(c *scriptCall, requests []*request) {
	err := c.err
	if err == nil && c.script == nil {
		err = readValues(c.reply, requests)
	} else if err == nil {
		err = s.readReply(c.reply, requests)
	}
	for _, r := range requests {
		if r.err = unavailable(err); c.unconfirmed && r.agreed() {
			r.err = errUnconfirmed
		}
	}
}

func (s *Store) readReply(message valkey.ValkeyMessage, requests []*request) error {
	reply, err := message.ToArray()
	if err != nil || len(reply)%2 != 1 {
		return errAnswer
	}
	micros, err := reply[0].AsInt64()
	if err != nil {
		return errAnswer
	}
	s.clock.observe(micros)
	first := int64(1) // the position of the first cell of requests[0]
	for pair := range slices.Chunk(reply[1:], 2) {
		at, _ := pair[0].AsInt64()
		for len(requests) > 0 && at >= first+int64(len(requests[0].items)) {
			first, requests = first+int64(len(requests[0].items)), requests[1:]
		}
		switch {
		case len(requests) == 0 || at < first:
			return errAnswer
		case pair[1].IsInt64():
			requests[0].refusal, _ = pair[1].AsInt64()
		default:
			it := &requests[0].items[at-first]
			it.changed = true
			it.found, _ = pair[1].ToString()
		}
	}
	return nil
}

// readValues takes the reply of MGET.
func readValues(message valkey.ValkeyMessage, requests []*request) error {
	values, _ := message.ToArray()
	for _, r := range requests {
		if len(values) < len(r.items) {
			return errAnswer
		}
		for i := range r.items {
			it := &r.items[i]
			it.found, _ = values[i].ToString() // empty if it is missing
			it.changed = idOf(it.found) != idOf(it.expected)
		}
		values = values[len(r.items):]
	}
	return nil
}
