// Package bounds holds the tests of what the real program uses: memory against
// its limit, oversized input, many connections, and start-up with many keys.
package bounds
