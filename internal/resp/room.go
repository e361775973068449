package resp

import (
	"context"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/resp/command"
)

// crowd is the number of connections beyond which none keeps large buffers between commands.
const crowd = 128

// reserve holds room for the commands that have not run. A large one takes all
// that it has announced at once, or many that had a part each would wait for ever.
func (c *conn) reserve() error {
	need := int64(c.in.need() + c.session.Held())
	if need <= inflight.Small {
		need = 0
	}
	if need <= c.room.Size() {
		c.room.Force(need)
		return nil
	}
	if c.room.Size() == 0 {
		c.room.Client = c.session.Client()
	}
	ctx, cancel := context.WithTimeout(c.server.ctx, command.RoomWait)
	defer cancel()
	if c.room.Wait(ctx, need) != nil {
		_ = c.room.Pool.Refuse(c.room.Client)
		return command.ErrNoRoom
	}
	return nil
}

// evict ends the connection, whose room has gone to a client that has less.
func (c *conn) evict() {
	c.evicted.Store(true)
	c.wake()
}
