package proxy

import (
	"context"
	"time"
)

// writeGrace is how long a write may wait for its answer after its client has left.
const writeGrace = time.Minute

// outlast returns the context for a write. Once that has a connection, it goes on
// without its client until it is answered, or for writeGrace. The upstream usually
// finishes it anyway, and only the header of its answer says which cached pages are outdated.
func (x *exchange) outlast(client context.Context) context.Context {
	if client.Err() != nil {
		return client
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(client))
	unanswered, answered := context.WithCancel(ctx)
	unwatch := context.AfterFunc(client, func() {
		defer cancel()
		if x.connected.Load() {
			select {
			case <-unanswered.Done():
			case <-time.After(writeGrace):
			}
		}
	})
	x.onAnswer, x.onEnd = answered, func() { unwatch(); cancel() }
	return ctx
}
