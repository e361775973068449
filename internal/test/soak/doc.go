// Package soak holds the test that runs mixed traffic on the real binary at a
// fixed rate, and fails if the server's memory, disk, goroutines or open files
// grow. "make soak" runs it for long enough to tell.
package soak
