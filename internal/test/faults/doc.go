// Package faults has only tests. They kill and pause real workers, lock holders,
// schedulers and the server at each step, and check what was done.
package faults
