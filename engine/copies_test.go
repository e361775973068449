package engine_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestReadersOfALargeEntryShareOneCopy(t *testing.T) {
	e := openAt(t, "")
	get := func(known []byte) []byte {
		entry, err := e.Get(t.Context(), "page", core.Lookup{Peek: true, Known: known})
		testkit.NoError(t, err)
		return entry.Value
	}
	for _, letter := range []string{"a", "b"} {
		page := bytes.Repeat([]byte(letter), 100_000)
		testkit.NoError(t, e.Put(t.Context(), "page", core.Item{Value: page, TTL: time.Hour}))
		first, second, own := get([]byte{}), get([]byte{}), get(nil)
		if !bytes.Equal(first, page) || &first[0] != &second[0] {
			t.Error("readers who change nothing did not get the same copy of the latest value")
		}
		if &own[0] == &first[0] {
			t.Error("a reader who may change its value shares it")
		}
	}
}
