package command

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/pubsub"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/lend"
)

// Past these sizes a session gives its buffers back after use.
const (
	keptReplies = 512 << 10
	keptKeys    = 1 << 10
)

const (
	errNoAuth    Error = "NOAUTH Authentication required."
	errRevoked   Error = "NOAUTH the access key of this connection was changed or removed"
	errNoScripts Error = "NOPERM this access key has not been granted scripts"
)

// ErrNotEmbedded refuses what only the embedded back end can do.
const ErrNotEmbedded Error = "ERR collections, scripts, transactions and moves between databases need the embedded back end; send them to Valkey itself"

var errQuit = errors.New("client quit")

// A Session is the state of one connection. It runs commands and gathers their
// replies, which may be sent only as [Session.Replies] returns them. Its methods
// belong to one goroutine.
type Session struct {
	host          *Host
	ctx           context.Context
	id            int64
	remote, local net.Addr
	opened        time.Time
	wake          func()

	grant     access.Grant // with no Role before AUTH
	stopGrant func()       // stops watching for its revocation
	space     backend.Namespace
	embedded  *embedded.Namespace // space, if the back end is the embedded one
	distant   backend.Remote      // space, if it is not
	broker    *pubsub.Broker

	call  Call
	reply Reply
	room  inflight.Hold // for a large reply, until Replies hands it over
	held  overlap
	ran   int64         // commands not yet counted by the host
	began time.Duration // the uptime at the first of them; zero once one has waited
	ended error

	unsettled []span
	position  backend.Position // that they depend on
	defers    bool             // the client has sent CLIENT DEFER
	holder    *lend.Holder     // nil before FILLWATCH

	multi      transaction
	subscriber *pubsub.Subscriber // nil while there is no subscription
	topicsSize int                // of the names subscribed to

	// Other sessions read these, for INFO and CLIENT LIST.
	parked atomic.Bool
	mu     sync.Mutex
	shown  profile
}

// NewSession starts a session whose operations end with ctx. Other goroutines
// call wake, which must not block, when [Session.Deliver] or [Session.Ended]
// has news.
func (h *Host) NewSession(ctx context.Context, remote, local net.Addr, wake func()) *Session {
	s := &Session{
		host: h, ctx: ctx, id: h.accepted.Add(1),
		remote: remote, local: local, opened: time.Now(), wake: wake,
		stopGrant: func() {}, room: inflight.Hold{Pool: h.InFlight},
	}
	s.call = Call{Reply: &s.reply, Node: h.Node, session: s, locals: make(map[any]any)}
	s.signOut()
	h.Node.Stats.Connected(stats.RESP, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sessions[s.id] = s
	return s
}

// Close releases what the session holds. Its last replies can still be had.
func (s *Session) Close() {
	s.runHeld()
	s.room.Release()
	s.stopGrant()
	s.stopHolding()
	s.multi.reset()
	s.unsubscribeAll()
	s.host.Node.Stats.Connected(stats.RESP, -1)
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	delete(s.host.sessions, s.id)
}

// Authenticated reports whether the client has shown a key, or needs none.
func (s *Session) Authenticated() bool { return s.grant.Role != "" }

// Ended returns why the connection must close after its replies, or nil.
func (s *Session) Ended() error {
	select {
	case <-s.grant.Revoked:
		return errRevoked
	default:
		return s.ended
	}
}

// Lookahead is how many commands [Session.Expect] can make use of.
const Lookahead = embedded.PrefetchSize

// Expect hears of the commands that Do is about to get, so that their keys can
// be on their way from memory. It takes each first argument for a key: nearly
// all are, and a wrong guess does no harm.
func (s *Session) Expect(batch [][][]byte) {
	if s.embedded == nil || len(batch) < 2 {
		return
	}
	keys := make([][]byte, 0, Lookahead)
	for _, args := range batch {
		if len(args) > 1 && (len(keys) == 0 || !bytes.Equal(args[1], keys[len(keys)-1])) {
			keys = append(keys, args[1])
		}
	}
	s.embedded.Prefetch(s.call.DB, keys)
}

// Do runs a command. If that parks, it returns a waiter; the caller waits on it
// once and then calls [Session.Resume] or [Session.Abandon], with args unchanged.
func (s *Session) Do(args [][]byte) backend.Waiter {
	if s.ran++; s.ran == 1 {
		s.began = s.host.Node.Stats.Uptime()
	}
	s.call.mark = len(s.reply.buf)
	cmd, err := s.host.table.find(args)
	if err == nil {
		err = s.permit(cmd, args)
	}
	if err == nil && s.overlaps(cmd, args) {
		s.hold(cmd, args)
		return nil
	}
	s.runHeld()
	switch {
	case err != nil:
		s.multi.spoil()
	case s.multi.open && cmd.Flags&Unqueued == 0:
		err = s.multi.enqueue(&s.reply, cmd, args)
	default:
		if err = s.call.begin(cmd, args); err == nil {
			return s.execute()
		}
	}
	if err != nil {
		s.Refuse(err)
	}
	return nil
}

// Resume runs the parked command again.
func (s *Session) Resume() backend.Waiter {
	s.parked.Store(false)
	s.call.mark = len(s.reply.buf)
	return s.execute()
}

// Abandon ends the parked command with err.
func (s *Session) Abandon(err error) {
	s.parked.Store(false)
	if s.call.turn != nil {
		s.call.turn.Leave()
	}
	// It may have been woken already, and the next waiter's turn comes only when
	// an operation on the key ends.
	_, _ = s.space.Update(s.ctx, s.call.DB, s.call.keys, backend.OpFunc(func(backend.Tx) error { return nil }))
	s.Refuse(err)
}

// Refuse answers err.
func (s *Session) Refuse(err error) {
	s.runHeld()
	s.reply.fail(len(s.reply.buf), err)
}

// Abort replaces the reply of a command that panicked with err.
func (s *Session) Abort(err error) {
	mark := min(s.call.mark, len(s.reply.buf))
	s.unsettled = slices.DeleteFunc(s.unsettled, func(reply span) bool { return reply.start >= mark })
	s.reply.fail(mark, err)
}

// permit reports why the session may not call cmd now. If it may, an operator's
// command is logged.
func (s *Session) permit(cmd *Command, args [][]byte) error {
	if err := s.Ended(); err != nil {
		return err
	}
	switch {
	case cmd.Flags&NoAuth != 0:
	case !s.Authenticated():
		return errNoAuth
	case !s.grant.Role.Covers(cmd.Role):
		return Errorf("NOPERM '%s' needs the %s role, and this access key has %s", cmd.WireName(), cmd.Role, s.grant.Role)
	case cmd.Flags&Scripting != 0 && !s.grant.Scripts:
		return errNoScripts
	case cmd.Flags&Embedded != 0 && s.embedded == nil && cmd.Remote == nil:
		return ErrNotEmbedded
	}
	if s.Subscribed() && !s.reply.resp3 && cmd.Flags&PubSub == 0 {
		return Errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", cmd.WireName())
	}
	s.audit(cmd, args)
	return nil
}

func (s *Session) execute() backend.Waiter {
	c := &s.call
	var receipt backend.Receipt
	var err error
	switch {
	case s.distant != nil && c.Command.Remote != nil:
		if err = c.Command.Remote(c); err == nil && c.Full() {
			err = ErrReplySize
		}
	case c.Command.Flags&NoTx != 0:
		c.Receipt = backend.Receipt{}
		err = c.Run(nil)
		receipt = c.Receipt
	case c.turn != nil:
		receipt, err = c.turn.Update(s.ctx, c)
	case c.Command.Flags&AllKeys != 0:
		receipt, err = s.embedded.UpdateAll(s.ctx, c.DB, c)
	default:
		receipt, err = s.space.Update(s.ctx, c.DB, c.keys, c)
	}
	if receipt.Parked == nil && err == nil {
		receipt.Parked, err = s.awaitRoom()
	}
	if receipt.Parked != nil {
		c.buf = c.buf[:c.mark]
		s.parked.Store(true)
		s.began = 0
		return receipt.Parked
	}
	if err != nil {
		c.fail(c.mark, err)
	} else {
		c.finish()
	}
	s.dependOn(receipt)
	return nil
}

// Buffered returns the size of the replies gathered so far.
func (s *Session) Buffered() int { return len(s.reply.buf) }

// Replies waits for the disk, once, and returns the replies since the last call.
// They are valid until the session is next used. A frugal session keeps only a small buffer.
func (s *Session) Replies(frugal bool) []byte {
	s.runHeld()
	s.settle()
	if s.ran > 0 {
		s.host.commands.Add(s.ran)
		if s.ran = 0; s.began != 0 {
			s.host.Node.Stats.Served(stats.RESP, s.began)
		}
	}
	replies := s.reply.buf
	s.reply.buf, s.call.mark = replies[:0], 0
	s.room.Release()
	if cap(replies) > keptReplies || frugal && cap(replies) > inflight.Small {
		s.reply.buf = nil
	}
	if !s.parked.Load() {
		s.call.forget()
	}
	return replies
}

// forget lets go of the last command's arguments, which may be large.
func (c *Call) forget() {
	c.Args, c.State, c.turn = nil, nil, nil
	if cap(c.keys) > keptKeys {
		c.keys = nil
	}
	clear(c.keys)
}
