package embedded

import (
	"slices"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A Watch notices whether a key changes between two transactions.
type Watch struct {
	place
	existed bool
	expires int64
	written bool // guarded by the shard's lock
}

// Watch starts watching key. The caller must close the watch.
func (tx *Tx) Watch(key []byte) *Watch {
	w := &Watch{place: tx.locate(tx.db, key)}
	_, v := tx.Object(key)
	w.existed, w.expires = v.Kind != backend.None, v.Expires
	if w.shard.watches == nil {
		w.shard.watches = make(map[keyID][]*Watch)
	}
	w.shard.watches[w.id()] = append(w.shard.watches[w.id()], w)
	return w
}

// Changed reports whether the key has been written, flushed or has expired.
// The transaction must hold the key.
func (w *Watch) Changed(tx *Tx) bool {
	return w.written || w.expires != 0 && tx.now >= w.expires
}

// Close ends the watch. It must be called outside any transaction.
func (w *Watch) Close() {
	s := w.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	if rest := slices.DeleteFunc(s.watches[w.id()], func(o *Watch) bool { return o == w }); len(rest) > 0 {
		s.watches[w.id()] = rest
	} else {
		delete(s.watches, w.id())
	}
}
