package testkit

import (
	"fmt"
	"reflect"
)

// Diff returns "" if two values are deeply equal, and otherwise shows both around
// the place where they first differ in print.
func Diff[T any](want, got T) string {
	if reflect.DeepEqual(want, got) {
		return ""
	}
	w, g := fmt.Sprintf("%#v", want), fmt.Sprintf("%#v", got)
	same := 0
	for same < min(len(w), len(g)) && w[same] == g[same] {
		same++
	}
	from := max(same-200, 0)
	return fmt.Sprintf("from byte %d:\nwant %.1000s\n got %.1000s", from, w[from:], g[from:])
}
