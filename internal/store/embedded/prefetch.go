package embedded

import "unsafe"

// PrefetchSize is how many keys one call of [Namespace.Prefetch] takes.
const PrefetchSize = 16

// Prefetch asks the processor to load keys that are about to be used. Finding a
// key takes three reads that each depend on the last and, in a large store, each
// miss the cache. Taken a step at a time for many keys, the misses overlap.
//
// It changes nothing and waits for no lock.
func (n *Namespace) Prefetch(db int, keys [][]byte) {
	var room [PrefetchSize]place
	places := room[:min(len(keys), len(room))]
	for i := range places {
		hash, shard := n.route(keys[i])
		places[i] = place{&n.shards[shard], db, hash}
	}
	for step := range findSteps {
		for _, p := range places {
			if p.shard.mu.TryLock() {
				p.shard.tables[db].prefetch(p.hash, step)
				p.shard.mu.Unlock()
			}
		}
	}
}

// prefetch does the same for the keys of one operation, once it has its locks.
func (tx *Tx) prefetch() {
	for step := range findSteps {
		for i := range tx.declared {
			r := &tx.declared[i]
			tx.space.shards[r.shard].tables[tx.db].prefetch(r.hash, step)
		}
	}
}

// The steps of finding a key.
const (
	slotStep = iota
	entryStep
	blobStep
	findSteps
)

// prefetch starts to load what one step of find reads, and reads what the steps
// before it have loaded. The table may be nil.
func (t *table) prefetch(hash uint64, step int) {
	if t == nil {
		return
	}
	slots, mask := t.index.slots, t.index.mask()
	i := uint32(hash) & mask
	if step == slotStep {
		prefetch(unsafe.Pointer(&slots[i]))
		return
	}
	for slots[i].hash() != uint32(hash) && slots[i] != 0 {
		i = (i + 1) & mask
	}
	if slots[i] == 0 {
		return
	}
	if e := t.at(slots[i].pos()); step == entryStep {
		prefetch(unsafe.Pointer(e))
	} else {
		e.prefetch()
	}
}

// prefetch starts to load the blob, or as much as the processor needs to go on by itself.
func (e *entry) prefetch() {
	const line, most = 64, 256
	size := min(int(e.size), most)
	for offset := 0; offset < size-1; offset += line {
		prefetch(unsafe.Add(unsafe.Pointer(e.blob), offset))
	}
	prefetch(unsafe.Add(unsafe.Pointer(e.blob), size-1))
}

// prefetchDirty starts to load what a walk of the dirty entries, now at the i-th, will soon need.
func (t *table) prefetchDirty(i int) {
	const ahead = 8
	if next := i + 2*ahead; next < len(t.dirty) && int(t.dirty[next]) < t.count {
		prefetch(unsafe.Pointer(t.at(int(t.dirty[next]))))
	}
	if next := i + ahead; next < len(t.dirty) && int(t.dirty[next]) < t.count {
		t.at(int(t.dirty[next])).prefetch()
	}
}
