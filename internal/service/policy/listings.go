package policy

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"
)

const (
	maxListings = 8
	listingLife = time.Minute // after its last page
)

// listings spare each page of an export but the first a scan of all keys. Only the
// cursor names one, and a page that finds none, as on another node, scans again.
var listings listingSet

type listingSet struct {
	mu   sync.Mutex
	kept []selection // the latest last
}

// keep holds the keys of s for its next page, and returns their name.
func (ls *listingSet) keep(s *selection) string {
	ls.drop(s.listing)
	name := rand.Text()
	time.AfterFunc(listingLife, func() { ls.drop(name) })
	l := *s
	l.listing = name
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.kept = append(ls.kept, l); len(ls.kept) > maxListings {
		ls.kept = slices.Delete(ls.kept, 0, 1)
	}
	return name
}

// restore gives s the keys that were kept for it, and reports whether there were any.
func (ls *listingSet) restore(s *selection) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.kept {
		if l.listing == s.listing && l.Tenant == s.Tenant && l.Policy == s.Policy && l.From.Equal(s.From) && l.To.Equal(s.To) {
			start, _ := slices.BinarySearch(l.keys, s.lastKey)
			s.keys = l.keys[start:]
			return true
		}
	}
	return false
}

func (ls *listingSet) drop(name string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.kept = slices.DeleteFunc(ls.kept, func(l selection) bool { return l.listing == name })
}
