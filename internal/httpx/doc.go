// Package httpx holds what the middleware, the REST server and the gateway checks
// share: stored formats, problem answers, the gate around a limit check, and the
// rules for settings. Services link it in, so it is free of storage.
//
// It may import rules and base.
package httpx
