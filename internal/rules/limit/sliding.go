package limit

// faded returns what still counts of the previous window.
func (c *Counter) faded(now int64) int64 {
	if c.Previous == 0 {
		return 0
	}
	share, _ := mulDiv(c.Previous, c.Start+c.Period-now, 0, c.Period)
	return share
}

// fadesTo returns the first time at which no more than target is in use.
func (c *Counter) fadesTo(target int64) int64 {
	end, fading, allowed := c.Start+c.Period, c.Previous, target-c.Used
	if allowed < 0 {
		// This window alone is too much, so it has to become the previous one.
		end, fading, allowed = end+c.Period, c.Used, target
	}
	// With "left" to go, floor(fading*left/Period) <= allowed exactly when
	// fading*left < (allowed+1)*Period.
	left, _ := mulDiv(allowed+1, c.Period, -1, fading)
	return end - left
}
