package command

import (
	"bytes"
	"context"
	"errors"
	"math"
	"net"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// RoomWait is how long a large command or reply waits its turn. It is less than
// the clients' timeout, so that they hear the refusal.
const RoomWait = 2 * time.Second

// ErrNoRoom refuses a command that has not run.
const ErrNoRoom Error = "OOM too many large commands or unread replies are in flight; try again"

// Client names whose share of the memory in flight the session uses.
func (s *Session) Client() string {
	host, _, _ := net.SplitHostPort(s.remote.String())
	return s.grant.Name + "@" + host
}

// Held returns the size of the commands, watches and subscriptions that the session keeps.
func (s *Session) Held() int { return s.multi.queueSize + s.multi.watchSize + s.topicsSize }

// awaitRoom takes back a large reply for which there is no room, if its command
// has changed nothing. It returns what to wait on before running that again.
func (s *Session) awaitRoom() (backend.Waiter, error) {
	c := &s.call
	size := int64(len(c.buf) - c.mark)
	if size <= inflight.Small || c.Command.Flags&(Write|NoTx) != 0 && !c.unchanged {
		return nil, nil
	}
	if s.room.Size() == 0 {
		s.room.Client = s.Client()
	}
	if s.room.Try(size) {
		return nil, nil
	}
	c.buf = bytes.Clone(c.buf[:c.mark])
	if c.starved {
		return nil, errors.Join(ErrNoRoom, s.room.Pool.Refuse(s.room.Client))
	}
	return &roomWaiter{s, size}, nil
}

type roomWaiter struct {
	session *Session
	size    int64
}

func (w *roomWaiter) Wait(ctx context.Context) error {
	turn, cancel := context.WithTimeout(ctx, RoomWait)
	defer cancel()
	_ = w.session.room.Wait(turn, w.size) // the next run finds out
	w.session.call.starved = turn.Err() != nil
	return ctx.Err()
}

// maxSize takes the value of the option MAXSIZE, by which a client keeps large
// replies off a connection that it shares.
func (p *Parser) maxSize() int { return int(p.Between("MAXSIZE", 1, math.MaxInt32)) }

// tooLarge answers in place of a value that exceeds MAXSIZE.
func (r *Reply) tooLarge(size int) {
	r.Array(2)
	r.Text("LARGE")
	r.Count(size)
}
