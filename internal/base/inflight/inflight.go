// Package inflight bounds what a process holds for requests that are under way.
// A [Pool] shares a number of bytes among clients, and a [Spool] keeps a body in
// memory or in a temporary file, as the pools allow.
package inflight

import (
	"errors"

	"github.com/penstock-gateway/penstock/internal/base/stats"
)

// Small is the size up to which nothing is counted or refused. A connection's
// own buffers and goroutine take about as much.
const Small = 32 << 10

// ErrFull is the refusal of a client that has no room.
var ErrFull = errors.New("penstock: too many large requests are in flight")

// The pools belong to the process, as its memory does.
var (
	// Bodies has HTTP requests and answers that are held whole. What does not fit goes to Spill.
	Bodies = NewPool("bodies", 64<<20)

	// Spill has the temporary files.
	Spill = NewPool("spill", 2<<30)

	// Work has the bodies that are being parsed or stored. The others wait their turn.
	Work = NewPool("work", 32<<20)

	// Pages has cached pages on their way to the store or to a client. What does not fit bypasses the cache.
	Pages = NewPool("pages", 192<<20)

	// RESP has a server's commands that have not run, and replies that have not been read.
	RESP = NewPool("resp", 160<<20)
)

// Pools returns the state of every pool. What cannot be refused may take one past its bound.
func Pools() []stats.Pool {
	elastic := func(p *Pool) stats.Pool {
		state := p.Read()
		state.Elastic = true
		return state
	}
	return []stats.Pool{elastic(Bodies), Spill.Read(), elastic(Work), elastic(Pages), RESP.Read()}
}

// Admit refuses a client that is to blame for an overdraft. Call it before work
// whose answer will have to be kept.
func Admit(client string) error {
	for _, p := range []*Pool{Bodies, Spill} {
		if p.Overdrawn(client) {
			return p.Refuse(client)
		}
	}
	return nil
}
