package ops

import (
	"github.com/penstock-gateway/penstock/internal/rules/fill"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Reach returns a test for the values that [Invalidate] would remove.
func Reach(keys, tags []string) (func(key []byte, v backend.Value) bool, error) {
	named, stamped := map[string]bool{}, map[string]bool{}
	var rawKeys, rawTags [][]byte
	for _, key := range keys {
		named[key], rawKeys = true, append(rawKeys, []byte(key))
	}
	for _, tag := range tags {
		rawTags = append(rawTags, []byte(tag))
	}
	stamps, err := stampsFor(rawKeys, rawTags)
	for _, stamp := range stamps {
		stamped[string(stamp)] = true
	}
	return func(key []byte, v backend.Value) bool {
		if named[string(key)] || v.Kind != backend.Cached {
			return named[string(key)]
		}
		item, _ := fill.Decode(v.Data) // a damaged item has no tags
		for tag := range item.Tags() {
			if stamped[string(tag)] {
				return true
			}
		}
		return false
	}, err
}
