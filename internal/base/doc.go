// Package base holds small tools that any layer may use: encodings, patterns,
// counters, deadlines, retries and the renewal of leases.
//
// It may import only engine/core.
package base
