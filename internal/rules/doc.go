// Package rules holds each rule for limits, idempotency, cache fills, leases and
// schedules, once, as a pure function that is handed the state and the time.
//
// It may import base.
package rules
