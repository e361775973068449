package command

import (
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/doubt"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/lend"
)

// deferAfter is how long a recall may hold up a connection that has sent CLIENT DEFER.
const deferAfter = 10 * time.Millisecond

// A span is a reply that does not hold good yet.
type span struct {
	start, end int
	unsynced   bool // until the session's position is durable
	recalls    lend.Recalls
}

func clientDeferCmd(c *Call) error {
	c.session.defers = true
	c.OK()
	return nil
}

// Defers reports whether the client has sent CLIENT DEFER, as Penstock's own do.
func (s *Session) Defers() bool { return s.defers }

// dependOn holds back the reply just written until the receipt allows it.
func (s *Session) dependOn(receipt backend.Receipt) {
	if receipt.Position != 0 || receipt.Recalls != nil {
		s.position = max(s.position, receipt.Position)
		s.unsettled = append(s.unsettled, span{s.call.mark, len(s.reply.buf), receipt.Position != 0, receipt.Recalls})
	}
}

// settle makes the gathered replies true. It syncs what they depend on, or else
// replaces each that does with the failure. Then it waits for the copies that
// they contradict to be out of use, or tells the client how long to.
func (s *Session) settle() {
	if len(s.unsettled) == 0 {
		return
	}
	var err error
	if s.position != 0 {
		err = s.space.Sync(s.ctx, s.position)
	}
	deferred := false
	for _, reply := range s.unsettled {
		if s.defers {
			reply.recalls.WaitUpTo(deferAfter)
			deferred = deferred || reply.recalls.Left() > 0
		} else {
			reply.recalls.Wait()
		}
	}
	if err != nil || deferred {
		s.amend(err)
	}
	clear(s.unsettled)
	s.unsettled, s.position = s.unsettled[:0], 0
}

func (s *Session) amend(syncErr error) {
	old, kept := s.reply.buf, 0
	s.reply.buf = nil
	for _, reply := range s.unsettled {
		s.reply.buf, kept = append(s.reply.buf, old[kept:reply.start]...), reply.start
		if left := reply.recalls.Left(); left > 0 {
			s.reply.Status("DEFER " + strconv.FormatInt(timing.Millis(left), 10))
		}
		if reply.unsynced && syncErr != nil {
			s.Refuse(doubt.Mark(syncErr))
			kept = reply.end
		}
	}
	s.reply.buf = append(s.reply.buf, old[kept:]...)
}
