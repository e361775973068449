package core

import "fmt"

// A Credit adds to one tenant's [Balance].
type Credit struct {
	Policy string
	Name   string // of the limit
	Tenant string
	Amount int64 // from 1 to MaxCount

	// ID, of 1 to 128 bytes, makes a repeat count once, however late it comes.
	// With another amount it is [ErrInvalid].
	ID string
}

// Credited is the answer to a [Credit].
type Credited struct {
	Balance   int64 // as it is now; below zero in debt
	Duplicate bool  // the ID was known, so nothing was added
}

func (l *Limit) balanceFault() *InvalidError {
	const rule = "does not apply to a balance, which only credits fill"
	switch {
	case l.Limit != 0:
		return invalid("limit", rule)
	case l.Period != 0 || l.Calendar != "":
		return invalid("period", rule)
	case l.TimeZone != "":
		return invalid("time_zone", rule)
	case l.Penalty != 0:
		return invalid("penalty", rule)
	case l.Per != "" && l.Per != PerTenant:
		return invalid("per", "must be tenant for a balance")
	}
	return nil
}

// inlineFault finds what only the limits of a named policy may have.
func inlineFault(limits []Limit) *InvalidError {
	for i := range limits {
		switch l := &limits[i]; {
		case l.Algorithm == Balance:
			return invalid(fmt.Sprintf("limits[%d].algorithm", i), "may be balance only in a named policy")
		case l.NotifyAt != "":
			return invalid(fmt.Sprintf("limits[%d].notify_at", i), "applies only in a named policy")
		}
	}
	return nil
}
