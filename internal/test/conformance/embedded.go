package conformance

import (
	"testing"

	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// Embedded opens a node on the embedded back end, and returns it with a harness
// that lacks only its Store. An empty dir keeps it in memory.
func Embedded(t *testing.T, dir string) (*node.Node, Harness) {
	t.Helper()
	clock := new(Clock)
	n, err := node.Open(node.Config{Dir: dir, Clock: clock.Now, Catalog: catalog.Static{Policies: Policies()}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
	return n, Harness{Advance: clock.Advance, AwaitParked: func(calls int) {
		t.Helper()
		testkit.Eventually(t, "the calls to park", func() bool { return n.Backend.Stats().Parked == int64(calls) })
	}}
}
