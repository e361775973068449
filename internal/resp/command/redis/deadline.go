package redis

import (
	"math"

	"github.com/penstock-gateway/penstock/internal/resp/command"
)

// never is a time that does not come.
const never = math.MaxInt64

// parseLifetime takes "EX seconds" or "PX milliseconds" if one is next, and returns
// when a key made now would expire. Otherwise it returns zero, meaning never.
func parseLifetime(p *command.Parser) int64 {
	switch {
	case p.Word("EX"):
		return parseDeadline(p, inSeconds)
	case p.Word("PX"):
		return parseDeadline(p, inMillis)
	}
	return 0
}

// A timeForm is one of the four ways to say when a key expires.
type timeForm struct {
	unit     int64 // in milliseconds
	absolute bool
}

var (
	inSeconds = timeForm{unit: 1000}
	inMillis  = timeForm{unit: 1}
	atSeconds = timeForm{unit: 1000, absolute: true}
	atMillis  = timeForm{unit: 1, absolute: true}
)

// parseDeadline takes a positive time in the given form.
func parseDeadline(p *command.Parser, form timeForm) int64 {
	at, err := positiveDeadline(p.Call, p.Bytes(), form)
	if err != nil {
		p.Fail(err)
	}
	return at
}

// deadlineOf turns a user's time into the back end's, and reports whether it fits.
func deadlineOf(c *command.Call, n int64, form timeForm) (int64, bool) {
	if n > math.MaxInt64/form.unit || n < math.MinInt64/form.unit {
		return 0, false
	}
	base := c.Tx.Now()
	if form.absolute {
		base -= c.Tx.Wall()
	}
	at, ok := addInt(n*form.unit, base)
	return max(at, 1), ok // zero would mean never
}

// positiveDeadline is deadlineOf for an argument that must be more than zero.
func positiveDeadline(c *command.Call, arg []byte, form timeForm) (int64, error) {
	n, ok := command.ParseInt(arg)
	if !ok {
		return 0, command.ErrNotInteger
	}
	at, ok := deadlineOf(c, n, form)
	if !ok || n <= 0 {
		return 0, invalidExpiry(c)
	}
	return at, nil
}

func invalidExpiry(c *command.Call) error {
	return command.Errorf("ERR invalid expire time in '%s' command", c.Command.WireName())
}
