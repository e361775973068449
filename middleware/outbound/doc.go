// Package outbound is the caller's side of Penstock: each of its functions wraps an
// [net/http.RoundTripper].
package outbound
