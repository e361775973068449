//go:build amd64 || arm64

package embedded

import "unsafe"

// prefetch starts to load the cache line of p, and returns at once.
//
//go:noescape
func prefetch(p unsafe.Pointer)
