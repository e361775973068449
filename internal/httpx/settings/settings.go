// Package settings holds the options of the middleware that a config file can
// give too, and the rules for their values, which both therefore share. Package
// middleware says what each option means. Every error is a [*core.InvalidError].
package settings

import (
	"fmt"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

func invalid(field, reason string) error {
	return &core.InvalidError{Field: field, Reason: reason}
}

// CheckDuration accepts zero, which stands for an option's default.
func CheckDuration(field string, d, most time.Duration) error {
	switch {
	case d < 0:
		return invalid(field, "must not be negative")
	case d > 0 && d < time.Millisecond:
		return invalid(field, fmt.Sprintf("is %v, less than a millisecond: is its unit missing?", d))
	case d > most:
		return invalid(field, fmt.Sprintf("must be at most %v", most))
	}
	return nil
}

// CheckTokens accepts header names and methods.
func CheckTokens(field string, names ...string) error {
	for _, name := range names {
		if !format.IsToken(name) {
			return invalid(field, fmt.Sprintf("has %q, which HTTP does not allow as a name", name))
		}
	}
	return nil
}
