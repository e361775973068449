package limit

// trimPenalty ends a penalty that is over, and cuts one short that the rule no
// longer asks for. It reports whether that has to be stored.
func (c *Counter) trimPenalty(r Rule, t Time) (cut bool) {
	if cut = c.Closed > t.Now+r.Penalty; cut {
		c.Closed = t.Now + r.Penalty
	}
	if c.Closed <= t.Now {
		c.Closed = 0
	}
	return cut
}

// penaltyLeft returns how long the counter stays closed.
func (c *Counter) penaltyLeft(t Time) int64 { return max(c.Closed-t.Now, 0) }

// penalize closes a limit that has just been exceeded, unless it is closed already. Nor
// does it while there is a line, or checks that do not wait could shut out those that do.
func (m *Meter) penalize(t Time) {
	if m.exceeded && m.Rule.Penalty > 0 && m.Counter.Closed == 0 && m.Line.Empty() {
		m.Counter.Closed, m.wait, m.Dirty = t.Now+m.Rule.Penalty, max(m.wait, m.Rule.Penalty), true
	}
}
