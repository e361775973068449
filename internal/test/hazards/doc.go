// Package hazards holds the tests that put a whole node, reached through its
// listeners, on a disk that loses power, fills up, fails or rots, and under a wall
// clock that jumps; and the test that restarts the real binary under load.
package hazards
