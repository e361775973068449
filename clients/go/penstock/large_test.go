package penstock

import (
	"bytes"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/penstock-gateway/penstock/engine/core"
)

func TestReadersShareOnlyAFetchThatStartsAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ps, values := &peeks{next: map[string]*peek{}}, make(chan string)
		var readers sync.WaitGroup
		for _, want := range []string{"old", "new", "new"} {
			readers.Go(func() {
				entry, _ := ps.read(t.Context(), "page", nil, func() (core.Entry, error) { return core.Entry{Value: []byte(<-values)}, nil })
				if string(entry.Value) != want {
					t.Errorf("got %q, want %q", entry.Value, want)
				}
				clear(entry.Value) // which is the caller's own
			})
			synctest.Wait()
		}
		values <- "old"
		values <- "new"
		readers.Wait()
	})
}

func TestALargeCommandLeavesTheSharedConnection(t *testing.T) {
	for size, want := range map[int]lane{1000: shared, maxShared: sending} {
		if got := itemCommand(repeatable, "FILLSET", "page", core.Item{Value: bytes.Repeat([]byte("x"), size)}).lane(); got != want {
			t.Errorf("%d bytes take lane %d, want %d", size, got, want)
		}
	}
}
