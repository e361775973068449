package usage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// pagesAtOnce bounds what one round trip to a remote back end carries.
const pagesAtOnce = 32

// store moves the tallies to the back end. Pages go before their ledger and are
// read after it, so another node never takes a write under way for a loss.
func (r *Recorder) store() {
	r.storing.Lock()
	defer r.storing.Unlock()
	var err error
	for b, tallies := range r.file(r.takeGroups()) {
		if err == nil {
			err = r.addToPages(b, tallies)
		}
	}
	for b, l := range r.unfiled {
		if b.life(r.clock().UnixMilli()) > 0 {
			if fault := r.addToLedger(b, l); fault != nil {
				err = cmp.Or(err, fault)
				break
			}
		}
		delete(r.unfiled, b)
	}
	if err != nil {
		r.logger.Warn("usage history is incomplete", "error", err)
	}
}

// file sorts tallies by book and page, and notes what the pages will owe.
func (r *Recorder) file(groups []*group) map[book]*[pages][]*tally {
	books := map[book]*[pages][]*tally{}
	for _, g := range groups {
		b := g.book()
		if books[b] == nil {
			books[b] = new([pages][]*tally)
		}
		if r.unfiled[b] == nil {
			r.unfiled[b] = new(ledger)
		}
		filed, l := books[b], r.unfiled[b]
		g.tallies[0] = &tally{group: g, known: true, Counts: g.whole}
		for _, t := range g.tallies {
			page := pageOf(t.tenant)
			filed[page] = append(filed[page], t)
			l[page] += t.checks()
		}
		if g.spilled {
			l.spill()
		}
	}
	return books
}

func (g *group) book() book { return book{g.namespace, g.minute / 60} }

// life returns for how many milliseconds the book is still to be kept.
func (b book) life(wall int64) int64 { return min((b.hour+1)*hour-wall, hour) + retention }

// addToPages stores the tallies a few pages at a time, each within what strangers have left by then.
func (r *Recorder) addToPages(b book, tallies *[pages][]*tally) error {
	var changed []int
	for page, more := range tallies {
		if len(more) > 0 {
			changed = append(changed, page)
		}
	}
	var spent int64
	var failed error
	for some := range slices.Chunk(changed, pagesAtOnce) {
		each, err := r.allow(b, spent, len(some))
		if err != nil {
			return err
		}
		tasks, costs := make([]backend.Task, len(some)), make([]int64, len(some))
		for i, page := range some {
			tasks[i] = b.pageTask(page, tallies[page], each, &costs[i])
		}
		failed, spent = backend.RunEach(context.Background(), r.system, database, tasks, pagesAtOnce), 0
		for _, cost := range costs {
			spent += cost
		}
		if failed != nil {
			break
		}
	}
	_, err := r.allow(b, spent, 0)
	return cmp.Or(failed, err)
}

// pageTask stores a page as a cache entry, so that under a shortage of memory history
// gives way to counters and records. It sets cost to what it spent of the allowance.
func (b book) pageTask(page int, more []*tally, allowed allowance, cost *int64) backend.Task {
	key := b.pageKey(page)
	return backend.Task{Keys: [][]byte{key}, Op: backend.OpFunc(func(tx backend.Tx) error {
		left := allowed // anew for each run
		*cost = 0
		old, _ := ops.Text(tx.Get(key))
		data, err := addToPage(old, more, &left)
		if life := b.life(tx.Wall()); life > 0 && data != nil {
			if err = ops.PutItem(tx, key, core.Item{Value: data, TTL: time.Duration(life) * time.Millisecond}); err == nil {
				*cost = left.spent
			}
		}
		return err
	})}
}

func (r *Recorder) addToLedger(b book, more *ledger) error {
	key := b.ledgerKey()
	return backend.Run(context.Background(), r.system, database, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
		sum := *more
		if err := cmp.Or(sum.add(tx.Get(key).Data), tx.Admit(key, backend.String, backend.Lazy)); err != nil {
			return err
		}
		tx.Put(key, backend.Value{Kind: backend.String, Expires: tx.Now() + b.life(tx.Wall()), Data: sum.encode()}, backend.Lazy)
		return nil
	}))
}

// load returns copies of the values under keys, which are empty where there is none.
func (r *Recorder) load(ctx context.Context, db int, keys [][]byte) ([][]byte, error) {
	values, tasks := make([][]byte, len(keys)), make([]backend.Task, len(keys))
	for i, key := range keys {
		tasks[i] = backend.Task{Keys: keys[i : i+1], Op: backend.OpFunc(func(tx backend.Tx) error {
			data, _ := ops.Text(tx.Get(key))
			values[i] = append(values[i][:0], data...)
			return nil
		})}
	}
	return values, backend.RunEach(ctx, r.system, db, tasks, pagesAtOnce)
}

// loadLedgers returns the ledgers of books, with what this node has yet to add.
// Every page of an hour that a crash cut into is owed more than it holds.
// The caller holds r.storing.
func (r *Recorder) loadLedgers(ctx context.Context, books []book) ([]ledger, error) {
	stored, err := r.load(ctx, database, append(keysOf(books, book.ledgerKey), []byte(unsavedKey)))
	unsaved, damage := readUnsaved(stored[len(books)])
	err = cmp.Or(err, damage)
	ledgers := make([]ledger, len(books))
	for i, b := range books {
		if unfiled := r.unfiled[b]; unfiled != nil {
			ledgers[i] = *unfiled
		}
		err = cmp.Or(err, ledgers[i].add(stored[i]))
		if r.lostIn(b, unsaved) {
			ledgers[i].spill()
			ledgers[i][tenantPages]++
		}
	}
	return ledgers, err
}

func keysOf(books []book, key func(book) []byte) [][]byte {
	keys := make([][]byte, len(books))
	for i, b := range books {
		keys[i] = key(b)
	}
	return keys
}

// booksOf returns the books of a namespace that the times from first to last touch.
func booksOf(namespace string, first, last int64) (books []book) {
	for h := first / hour; h <= last/hour; h++ {
		books = append(books, book{namespace, h})
	}
	return books
}
