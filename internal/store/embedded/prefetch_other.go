//go:build !amd64 && !arm64

package embedded

import "unsafe"

func prefetch(unsafe.Pointer) {}
