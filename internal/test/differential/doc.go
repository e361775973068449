// Package differential holds only tests. They send the same seeded, random
// commands to Penstock and to a real Valkey and compare the replies, and check
// that a restart brings back the same state. What Valkey cannot be the judge of
// is held to its guarantee instead.
//
// The commands come from the grammars in testdata. A longer search is
//
//	go test ./internal/test/differential -seeds 500 -first 1000
package differential
