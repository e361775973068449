package fill

import (
	"iter"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// An Item is a cached value.
type Item struct {
	Born       core.Token // of the claim that filled it
	FreshUntil int64      // zero if it is fresh for as long as it lives
	StaleUntil int64
	Value      []byte

	tags []byte // length-prefixed, one after another
}

// SetTags gives the item its tags.
func (it *Item) SetTags(tags []string) {
	it.tags = nil
	for _, tag := range tags {
		it.tags = codec.AppendBytes(it.tags, tag)
	}
}

// Tagged reports whether the item has tags.
func (it *Item) Tagged() bool { return len(it.tags) > 0 }

// Tags yields the item's tags.
func (it *Item) Tags() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for in := codec.NewReader(it.tags); in.More(); {
			if !yield(in.Bytes()) {
				return
			}
		}
	}
}

// Append appends the stored form of the item.
func (it *Item) Append(buf []byte) []byte {
	buf = codec.AppendInt(buf, int64(it.Born))
	buf = codec.AppendInt(buf, it.FreshUntil)
	buf = codec.AppendInt(buf, it.StaleUntil-it.FreshUntil)
	buf = codec.AppendBytes(buf, it.tags)
	return append(buf, it.Value...)
}

// Decode reads what [Item.Append] wrote. The item aliases data.
func Decode(data []byte) (Item, error) {
	in := codec.NewReader(data)
	it := Item{Born: core.Token(in.Int()), FreshUntil: in.Int()}
	it.StaleUntil = it.FreshUntil + in.Int()
	it.tags = in.Bytes()
	it.Value = in.Rest()
	return it, in.Err()
}
