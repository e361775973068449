package limit

// refill gives back the tokens earned since the last refill. What does not make
// a whole token stays in Fraction, so frequent calls lose nothing.
func (c *Counter) refill(r Rule, now int64) {
	earned, fraction := mulDiv(now-c.Start, r.Refill, c.Fraction, c.Period)
	c.Start, c.Fraction = now, fraction
	c.Add(-earned)
}

// refillsTo returns the time until no more than target tokens are missing.
func (c *Counter) refillsTo(r Rule, target int64) int64 {
	roundUp := r.Refill - 1
	wait, _ := mulDiv(c.Used-target, c.Period, roundUp-c.Fraction, r.Refill)
	return min(wait, Forever)
}
