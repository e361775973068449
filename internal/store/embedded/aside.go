package embedded

import (
	"slices"
	"sync"
	"time"
)

// asideAfter is how long a script may hold every shard of its namespace.
const asideAfter = time.Millisecond

// An Aside lets other operations pass a slow script. Between two commands the
// script unlocks its shards, and keeps only the keys that it has used. Whatever
// passes is then ordered before the script, which still runs as one step and
// reaches the journal as one operation. An operation on one of those keys waits,
// and so does one that declares no keys, such as a scan, a flush or a snapshot.
type Aside struct {
	tx    *Tx
	used  map[uint64]struct{} // hashes of keys; written under all the shards' locks
	timer *time.Timer
	done  chan struct{}

	mu       sync.Mutex // guards the rest, and is held during a command
	slow     bool
	pinned   bool // the shards stay locked to the end
	unlocked bool
	drained  bool // no shard has coalesced writes
}

// StepAside starts an [Aside] for a transaction that comes from UpdateAll. From
// then on the transaction may be used only within [Aside.Do], until [Aside.End].
func (tx *Tx) StepAside() *Aside {
	tx.needAll()
	a := &Aside{tx: tx, used: make(map[uint64]struct{}), done: make(chan struct{})}
	// With the disk full, coalesced writes must stay out of the journal.
	a.pinned = tx.space.keyspace.Health() != nil
	tx.space.aside.Store(a)
	a.timer = time.AfterFunc(asideAfter, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.slow = true
		a.unlock()
	})
	return a
}

// Do runs a command, which returns the keys that it has used. If it cannot
// name them all, nothing passes the script from then on.
func (a *Aside) Do(command func() (keys [][]byte, all bool)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lock()
	if !a.drained && !a.pinned {
		// Among the script's effects they would reach the journal after newer values.
		a.tx.space.journalCoalesced(allShards, new(effects))
		a.drained = true
	}
	keys, all := command()
	for _, key := range keys {
		a.used[a.tx.space.hash(key)] = struct{}{}
	}
	a.pinned = a.pinned || !all || len(a.tx.stamped) > 0
	a.unlock()
}

// End gives the transaction its locks back.
func (a *Aside) End() {
	a.timer.Stop()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lock()
	a.pinned = true
	a.tx.grew = a.tx.grew || a.slow // those that passed have left the evicting to it
	a.tx.space.aside.Store(nil)
	close(a.done)
}

func (a *Aside) lock() {
	if a.unlocked {
		a.tx.space.lockShards(allShards)
		a.unlocked, a.drained = false, false
	}
}

func (a *Aside) unlock() {
	if a.slow && !a.pinned && !a.unlocked {
		a.unlocked = true
		a.tx.space.unlock(allShards)
	}
}

// passes reports whether an operation on keys may go ahead. The caller has locked a shard.
func (a *Aside) passes(keys [][]byte) bool {
	return len(keys) > 0 && !slices.ContainsFunc(keys, func(key []byte) bool {
		_, used := a.used[a.tx.space.hash(key)]
		return used
	})
}
