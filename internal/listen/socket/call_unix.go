//go:build unix && (!linux || race)

package socket

import (
	"errors"
	"syscall"
)

// Only Linux promises its system calls to programs, and the race detector has to
// hear of each. So these are announced, and the gain is [Conn.Offer] alone.

const supported = true

func read(fd uintptr, p []byte) (int, error)  { return call(syscall.Read, fd, p) }
func write(fd uintptr, p []byte) (int, error) { return call(syscall.Write, fd, p) }

func announce() {}

func call(f func(fd int, p []byte) (int, error), fd uintptr, p []byte) (int, error) {
	for {
		if n, err := f(int(fd), p); !errors.Is(err, syscall.EINTR) {
			return n, err
		}
	}
}
