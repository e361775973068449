// Package service holds the operations that every protocol shares. Each checks its
// input, loads state from a back end, applies a rule and stores the result. Package
// node opens them all.
//
// It may import store, httpx, rules and base.
package service
