package catalog

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/buntdb"

	"github.com/penstock-gateway/penstock/engine/core"
)

// The sizes of a page.
const (
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// A Page asks for entries in the order of their names.
type Page struct {
	After string // the last name of the page before
	Size  int    // zero means DefaultPageSize
}

func (t table[T]) list(plan string, page Page) (entries []Entry[T], next string, err error) {
	if page.Size < 0 || page.Size > MaxPageSize {
		return nil, "", &core.InvalidError{Field: "size", Reason: fmt.Sprintf("must be from 1 to %d", MaxPageSize)}
	}
	size := cmp.Or(page.Size, DefaultPageSize)

	t.changing.Lock()
	defer t.changing.Unlock()
	if err := t.index.build(t.layers); err != nil {
		return nil, "", err
	}
	names, err := t.index.names(t.noun, plan, page.After, size+1)
	if err != nil {
		return nil, "", err
	}
	if len(names) > size {
		names, next = names[:size], names[size-1]
	}
	entries = make([]Entry[T], len(names))
	for i, name := range names {
		if entries[i], err = t.getLocked(name); err != nil {
			return nil, "", err
		}
	}
	return entries, next, nil
}

const byPlan = "plan"

// An index orders the documents in effect by name, and tenants by plan too. It
// is built by the first query, so a process that lists nothing pays neither for
// its memory nor for buntdb's goroutine, which outlives Close by up to a second.
type index struct {
	db *buntdb.DB // in memory; nil until built
}

func (x *index) build(l layers) (err error) {
	if x.db != nil {
		return nil
	}
	if x.db, err = buntdb.Open(":memory:"); err != nil {
		return err
	}
	err = x.db.Update(func(tx *buntdb.Tx) error {
		for id, doc := range l.all() {
			if _, _, err := tx.Set(id, doc, nil); err != nil {
				return err
			}
		}
		return tx.CreateIndex(byPlan, id(tenantNoun, "*"),
			buntdb.IndexJSONCaseSensitive("plan"), buntdb.IndexJSONCaseSensitive("name"))
	})
	if err != nil {
		x.drop()
	}
	return err
}

// set follows a change of one entry. An empty doc deletes it.
func (x *index) set(id, doc string) {
	if x.db == nil {
		return
	}
	err := x.db.Update(func(tx *buntdb.Tx) (err error) {
		if doc == "" {
			_, err = tx.Delete(id)
		} else {
			_, _, err = tx.Set(id, doc, nil)
		}
		return err
	})
	if err != nil {
		x.drop() // the next query builds it anew
	}
}

func (x *index) drop() {
	if x.db != nil {
		x.db.Close()
		x.db = nil
	}
}

// names returns up to count names that follow after.
func (x *index) names(noun, plan, after string, count int) (names []string, err error) {
	visit := func(id, _ string) bool {
		name, ok := strings.CutPrefix(id, noun+":")
		if ok && name > after {
			names = append(names, name)
		}
		return ok && len(names) < count
	}
	err = x.db.View(func(tx *buntdb.Tx) error {
		if plan == "" {
			return tx.AscendGreaterOrEqual("", id(noun, after), visit)
		}
		from, nextPlan := core.Tenant{Plan: plan, Name: after}, core.Tenant{Plan: plan + "\x00"}
		return tx.AscendRange(byPlan, encodeTenant(from), encodeTenant(nextPlan), visit)
	})
	return names, err
}
