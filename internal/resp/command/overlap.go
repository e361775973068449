package command

import (
	"bytes"
	"slices"
	"sync"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Bounds on the commands that one connection has in flight.
const (
	maxOverlap     = 256
	maxOverlapSize = 64 << 10 // of one command
)

// An overlap is the commands of a pipeline that go to a remote back end together,
// since one round trip each would make a pipeline no faster than a conversation.
type overlap struct {
	calls []*heldCall
	tasks []backend.Task
}

// A heldCall is a call with arguments and a reply of its own.
type heldCall struct {
	Call
	reply Reply
	data  []byte
	args  [][]byte
}

var heldCalls = sync.Pool{New: func() any {
	h := new(heldCall)
	h.Call = Call{Reply: &h.reply, locals: make(map[any]any)}
	return h
}}

// overlaps reports whether the command can join those before it. One that may
// wait cannot, because what follows it must wait too.
func (s *Session) overlaps(cmd *Command, args [][]byte) bool {
	return s.distant != nil && cmd.Flags&Overlaps != 0 && !s.multi.open && heldSize(args) <= maxOverlapSize &&
		(cmd.Flags&Blocking == 0 || !slices.ContainsFunc(args, isWait))
}

func isWait(arg []byte) bool { return len(arg) == 4 && bytes.EqualFold(arg, []byte("WAIT")) }

// hold keeps a command for [Session.runHeld].
func (s *Session) hold(cmd *Command, args [][]byte) {
	h := heldCalls.Get().(*heldCall)
	h.data, h.args = h.data[:0], h.args[:0]
	for _, arg := range args {
		h.data = append(h.data, arg...) // if data moves, the old array still holds the earlier ones
		h.args = append(h.args, slices.Clip(h.data[len(h.data)-len(arg):]))
	}
	h.Node, h.Namespace, h.session, h.DB, h.reply.resp3 = s.call.Node, s.call.Namespace, s, s.call.DB, s.reply.resp3
	if err := h.begin(cmd, h.args); err != nil {
		s.Refuse(err)
		h.release()
		return
	}
	s.held.calls, s.held.tasks = append(s.held.calls, h), append(s.held.tasks, backend.Task{Keys: h.keys, Op: &h.Call})
	if len(s.held.calls) == maxOverlap {
		s.runHeld()
	}
}

// runHeld runs the commands that were held and gathers their replies. Whatever
// else writes a reply calls it first.
func (s *Session) runHeld() {
	calls, tasks := s.held.calls, s.held.tasks
	if len(calls) == 0 {
		return
	}
	s.held = overlap{calls[:0], tasks[:0]}
	s.distant.UpdateEach(s.ctx, s.call.DB, tasks)
	for i, h := range calls {
		if err := tasks[i].Err; err != nil {
			s.Refuse(err)
		} else if s.reply.buf = append(s.reply.buf, h.buf...); s.reply.Full() {
			s.reply.fail(len(s.reply.buf)-len(h.buf), ErrReplySize)
		} else {
			h.finish()
		}
		h.release()
	}
	clear(calls)
	clear(tasks)
	s.call.mark = len(s.reply.buf)
}

func (h *heldCall) release() {
	h.forget()
	if h.Node, h.session, h.Tx = nil, nil, nil; cap(h.buf) > maxOverlapSize {
		h.buf = nil
	}
	heldCalls.Put(h)
}
