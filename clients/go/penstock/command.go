package penstock

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unsafe"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/doubt"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// A resend says what may be done when a command's reply is lost.
type resend bool

const (
	repeatable resend = true  // a second run changes nothing more
	onlyOnce   resend = false // a second run could claim or charge again
)

// A command is a request to the server.
type command struct {
	args       []string
	resend     resend
	wait       time.Duration // for which the server may park it
	inLine     bool          // it waits for a limit
	inDoubt    bool          // a run that failed may have had its effect
	lost       bool          // and no reply will say whether it had
	sizable    bool          // it takes MAXSIZE
	largeReply bool
	unheard    func(reply) // is given a reply that comes after the call has ended; may be nil
	err        error       // an argument that is not worth sending
}

func newCommand(resend resend, args ...string) *command {
	return &command{resend: resend, args: append(make([]string, 0, 12), args...)}
}

// keyCommand starts a command on a key.
func keyCommand(resend resend, name, key string) *command {
	return newCommand(resend, name).sized("key", key, core.MaxKeySize)
}

func (c *command) add(args ...string) *command {
	c.args = append(c.args, args...)
	return c
}

func (c *command) sized(field, value string, most int) *command {
	if len(value) > most && c.err == nil {
		c.err = &core.InvalidError{Field: field, Reason: fmt.Sprintf("must be at most %d bytes", most)}
	}
	return c.add(value)
}

// payload adds a value without copying it, which would double what waits its turn.
func (c *command) payload(field string, value []byte, most int) *command {
	return c.sized(field, unsafe.String(unsafe.SliceData(value), len(value)), most)
}

func (c *command) int(n int64) *command { return c.add(strconv.FormatInt(n, 10)) }

func (c *command) token(t core.Token) *command { return c.int(int64(t)) }

// millis adds a duration in milliseconds, rounded up.
func (c *command) millis(field string, d time.Duration) *command {
	if d < 0 && c.err == nil {
		c.err = &core.InvalidError{Field: field, Reason: "must not be negative"}
	}
	return c.int(timing.Millis(d))
}

// The options below are left out when they are zero.

func (c *command) textOption(word, value string) *command {
	if value != "" {
		c.add(word, value)
	}
	return c
}

func (c *command) intOption(word string, n int64) *command {
	if n != 0 {
		c.add(word).int(n)
	}
	return c
}

func (c *command) millisOption(word, field string, d time.Duration) *command {
	if d != 0 {
		c.add(word).millis(field, d)
	}
	return c
}

// timeOption adds a time in Unix milliseconds, rounded down and kept within the
// years that the server reads.
func (c *command) timeOption(word string, t time.Time) *command {
	const endOfYear9999 = 253_402_300_799
	if !t.IsZero() {
		c.add(word).int(min(max(t.Unix(), 0), endOfYear9999)*1000 + int64(t.Nanosecond())/1e6)
	}
	return c
}

// roundUp makes timeOption round up.
func roundUp(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(time.Millisecond - 1)
}

func (c *command) flag(word string, on bool) *command {
	if on {
		c.add(word)
	}
	return c
}

// do sends a command until it has an answer, the deadline passes, or its reply
// is lost and it may not be repeated.
func (c *Client) do(ctx context.Context, cmd *command) (reply, error) {
	if cmd.err != nil {
		return reply{}, cmd.err
	}
	r, err := c.persist(ctx, cmd)
	if errors.Is(err, core.ErrUnavailable) && !cmd.inDoubt {
		err = fmt.Errorf("%w (%w)", err, core.ErrNotSent)
	} else if cmd.lost && errors.Is(err, core.ErrUnavailable) {
		err = doubt.Mark(err)
	}
	return r, err
}

func (c *Client) persist(ctx context.Context, cmd *command) (reply, error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout+cmd.wait)
		defer cancel()
	}
	for {
		if ctx.Err() != nil {
			return reply{}, interrupted(ctx, nil)
		}
		l, err := c.links.get(ctx)
		if err != nil {
			return reply{}, err
		}
		r, err := l.send(ctx, cmd)
		if err == nil {
			return r, nil
		}

		sent := !errors.Is(err, errNotSent)
		cmd.inDoubt, cmd.lost = cmd.inDoubt || sent, cmd.lost || mayHaveRun(err) && !doubt.In(err)
		switch answer, answered := errors.AsType[refusal](err); {
		case answered:
			if err = serverError(answer); !errors.Is(err, core.ErrUnavailable) {
				return reply{}, err
			}
		case ctx.Err() != nil && (cmd.wait > 0 || errors.Is(ctx.Err(), context.Canceled)):
			return reply{}, interrupted(ctx, nil) // which says nothing about the server
		default:
			err = fmt.Errorf("%w: %w", core.ErrUnavailable, err)
		}
		c.links.suspect(l)
		if sent && cmd.resend == onlyOnce || ctx.Err() != nil {
			return reply{}, err
		}
		if sent || cmd.lane() != shared {
			if err := pause(ctx, err); err != nil {
				return reply{}, err
			}
		}
	}
}

func isSpan(d time.Duration) bool { return d >= 0 && d <= core.MaxDuration }

var errWait = &core.InvalidError{Field: "wait", Reason: "must be between zero and 100 years"}

// await asks without waiting, and only if the answer is to wait does it ask
// again, with WAIT, on a connection of its own.
func (c *Client) await(ctx context.Context, cmd *command, wait time.Duration, mustWait func(reply) bool) (reply, error) {
	if !isSpan(wait) {
		return reply{}, errWait
	}
	r, err := c.fetch(ctx, cmd)
	if err != nil || wait == 0 || !mustWait(r) {
		return r, err
	}
	cmd.wait = wait
	return c.do(ctx, cmd.add("WAIT").millis("wait", wait))
}

// confirm runs a command that answers 1, or 0 for refusal.
func (c *Client) confirm(ctx context.Context, cmd *command, refused error) error {
	r, err := c.do(ctx, cmd)
	if err != nil {
		return err
	}
	if n, err := r.int(); err != nil {
		return err
	} else if n == 0 {
		return refused
	}
	return nil
}

// giveUp runs a command that ends a token's hold. If it had to be sent again, a
// refusal may be the work of its first run, and either way the hold is over.
func (c *Client) giveUp(ctx context.Context, cmd *command) error {
	err := c.confirm(ctx, cmd, core.ErrNotOwner)
	if cmd.inDoubt && errors.Is(err, core.ErrNotOwner) {
		return nil
	}
	return err
}
