package limit

import (
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Permit is one slot in a Concurrent counter.
type Permit struct {
	Token core.Token
	Until int64
}

// Hold gives token a slot for the life of a permit, whether or not it fits.
func (c *Counter) Hold(r Rule, t Time, token core.Token) {
	permit := Permit{Token: token, Until: t.Now + r.Period}
	i := len(c.Permits)
	for i > 0 && c.Permits[i-1].Until > permit.Until { // only after the life was shortened
		i--
	}
	c.Permits = slices.Insert(c.Permits, i, permit)
}

// Holds reports whether token has a slot.
func (c *Counter) Holds(token core.Token) bool { return c.place(token) >= 0 }

// Release frees the slot of token, and reports whether it had one.
func (c *Counter) Release(token core.Token) bool {
	i := c.place(token)
	if i >= 0 {
		c.Permits = slices.Delete(c.Permits, i, i+1)
	}
	return i >= 0
}

func (c *Counter) place(token core.Token) int {
	return slices.IndexFunc(c.Permits, func(p Permit) bool { return p.Token == token })
}

func (c *Counter) dropLapsed(now int64) {
	lapsed := 0
	for lapsed < len(c.Permits) && c.Permits[lapsed].Until <= now {
		lapsed++
	}
	c.Permits = slices.Delete(c.Permits, 0, lapsed)
}
