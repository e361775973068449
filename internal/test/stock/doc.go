// Package stock tests Redis clients and libraries, unchanged, against the real
// server. Each language has its checks beside this file and takes the server's
// URL from REDIS_URL, so they can be pointed at a Redis to check the checks.
//
// The Go clients are tested by the module in goredis.
package stock
