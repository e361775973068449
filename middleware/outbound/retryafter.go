package outbound

import (
	"errors"
	"net/http"
	"strconv"
	"time"
)

// retryAfter returns the wait that a Retry-After header asks for, in seconds or as
// a date. A date is counted from the answer's own Date, since clocks differ.
func retryAfter(h http.Header, now time.Time) (time.Duration, bool) {
	text := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second, true
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0, false
	}
	if sent, err := http.ParseTime(h.Get("Date")); err == nil {
		now = sent
	}
	return max(until.Sub(now), 0), true
}
