// Package memory fits the process to the memory that it may use: it finds out
// how much there is, and keeps the Go runtime in proportion to the store.
package memory

import (
	"runtime"
	"slices"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// defaultPercent leaves room for a process of twice the store's size.
	defaultPercent = 40

	// fixedDefault applies outside Linux, and where Linux reports no bound.
	fixedDefault = 512 << 20
)

// DefaultLimit returns the limit for a store that was given none. On Linux that
// is a share of the container's memory or the machine's.
func DefaultLimit() int64 {
	if runtime.GOOS != "linux" {
		return fixedDefault
	}
	return shareOf(memlimit.FromSystem, memlimit.FromCgroup)
}

// shareOf returns a share of the tightest bound, in whole mebibytes.
func shareOf(providers ...memlimit.Provider) int64 {
	var bounds []uint64
	for _, provide := range providers {
		if bound, err := provide(); err == nil {
			bounds = append(bounds, bound)
		}
	}
	if len(bounds) == 0 {
		return fixedDefault
	}
	return max(int64(slices.Min(bounds)/100*defaultPercent)>>20, 1) << 20
}
