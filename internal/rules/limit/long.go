package limit

import "time"

// Long reports whether a period is a day or more. A day on the calendar may have 23 hours.
func Long(period time.Duration) bool { return period >= 23*time.Hour }
