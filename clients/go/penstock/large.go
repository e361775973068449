package penstock

import (
	"bytes"
	"context"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
)

// maxShared is the largest command or value that travels on the shared connection.
const maxShared = 64 << 10

// A lane says which connections a command may use. Outside the shared lane it
// has one to itself, so that no other call waits behind it.
type lane int

const (
	shared   lane = iota
	parked        // the server may make it wait
	queued        // it waits for a limit, as so many may that they would crowd out the parked
	sending       // it is large
	fetching      // its reply may be large
	lanes
)

// laneWidth is how many calls may be in each lane. The others wait their turn.
var laneWidth = [lanes]int{parked: 4096, queued: 4096, sending: 16, fetching: 16}

func (c *command) lane() lane {
	size := 0
	for _, arg := range c.args {
		size += len(arg)
	}
	switch {
	case c.inLine:
		return queued
	case c.wait > 0:
		return parked
	case c.largeReply:
		return fetching
	case size > maxShared:
		return sending
	}
	return shared
}

// mayBeLarge marks a command whose reply the server cannot be told to keep small.
func (c *command) mayBeLarge() *command {
	c.largeReply = true
	return c
}

// ifSmall sends a command that the server answers with LARGE, and otherwise
// ignores, if its value would not suit the shared connection.
func (c *Client) ifSmall(ctx context.Context, cmd *command) (r reply, large bool, err error) {
	plain := len(cmd.args)
	r, err = c.do(ctx, cmd.add("MAXSIZE").int(maxShared))
	cmd.args, cmd.largeReply = cmd.args[:plain], r.is("LARGE")
	return r, cmd.largeReply, err
}

// fetch is do that keeps a large reply off the shared connection, if the command allows.
func (c *Client) fetch(ctx context.Context, cmd *command) (reply, error) {
	if cmd.sizable && !cmd.largeReply {
		if r, large, err := c.ifSmall(ctx, cmd); !large {
			return r, err
		}
	}
	return c.do(ctx, cmd)
}

// peeks merges the concurrent reads of a large value. A reader joins only a
// fetch that has yet to start, and so never misses a write that came before it.
type peeks struct {
	mu   sync.Mutex
	next map[string]*peek // has each key that is being fetched; nil if nobody waits for another round
}

type peek struct {
	readers int
	known   []byte // of one reader, which the others mostly have too
	done    chan struct{}
	entry   core.Entry
	err     error
}

// read returns what fetch does. A caller that gives known, even an empty one,
// changes no value, and so gets known itself or the bytes that others get.
func (ps *peeks) read(ctx context.Context, key string, known []byte, fetch func() (core.Entry, error)) (core.Entry, error) {
	p := ps.join(key, known, fetch)
	select {
	case <-p.done:
	case <-ctx.Done():
		return core.Entry{}, interrupted(ctx, nil)
	}
	entry := p.entry
	if len(known) > 0 && bytes.Equal(entry.Value, known) {
		entry.Value = known
	} else if known == nil && p.readers > 1 {
		entry.Value = bytes.Clone(entry.Value)
	}
	return entry, p.err
}

func (ps *peeks) join(key string, known []byte, fetch func() (core.Entry, error)) *peek {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p, running := ps.next[key]
	if p == nil {
		p = &peek{done: make(chan struct{})}
		ps.next[key] = p
	}
	if len(known) > 0 {
		p.known = known
	}
	if p.readers++; !running {
		go func() {
			for p := ps.take(key); p != nil; p = ps.take(key) {
				if p.entry, p.err = fetch(); p.known != nil && bytes.Equal(p.entry.Value, p.known) {
					p.entry.Value = p.known // so that the readers need not compare every byte
				}
				close(p.done)
			}
		}()
	}
	return p
}

func (ps *peeks) take(key string) *peek {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.next[key]
	if ps.next[key] = nil; p == nil {
		delete(ps.next, key)
	}
	return p
}
