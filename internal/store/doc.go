// Package store holds the contract of a back end, which is an atomic update over
// declared keys, and the back ends that keep it: the embedded one with its journal,
// and Valkey.
//
// It may import rules and base.
package store
