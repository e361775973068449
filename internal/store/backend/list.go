package backend

import "context"

// A keyLister is a namespace that finds keys without reading their values.
type keyLister interface {
	EachKey(ctx context.Context, prefix string, visit func(key string)) error
}

// EachKey visits the keys of database 0 that start with prefix, which has none of
// the characters of a glob. It promises what [Namespace.Each] does.
func EachKey(ctx context.Context, ns Namespace, prefix string, visit func(key string)) error {
	if lister, ok := ns.(keyLister); ok {
		return lister.EachKey(ctx, prefix, visit)
	}
	return ns.Each(ctx, 0, func(key []byte, _ Value) bool {
		if len(key) >= len(prefix) && string(key[:len(prefix)]) == prefix {
			visit(string(key))
		}
		return true
	})
}
