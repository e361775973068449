package middleware

import (
	"cmp"
	"net/http"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// holderOf names the client whose share of the memory in flight a request uses.
func holderOf(r *http.Request, tenant, caller string) string {
	if name := cmp.Or(tenant, caller); name != "" {
		return name
	}
	return clientaddr.Known(r)
}

func noRoom() *problem.Problem {
	return problem.New(problem.Overloaded, "Too many large requests or answers are in flight. Retry with the same key.").After(time.Second)
}

// fillCopies is how many copies of a page exist while it is stored.
const fillCopies = 3

// pagesBeingSent counts a page once, however many clients are reading the same bytes.
var pagesBeingSent = sentPages{byStart: make(map[*byte]*sentPage)}

type sentPages struct {
	mu      sync.Mutex
	byStart map[*byte]*sentPage
}

type sentPage struct {
	room    inflight.Hold
	readers int
}

// add reports whether there is room for a large body, which must then be removed.
func (s *sentPages) add(client string, body []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	page := s.byStart[&body[0]]
	if page == nil {
		page = &sentPage{room: inflight.Hold{Pool: inflight.Pages, Client: client}}
		if !page.room.Try(int64(len(body))) {
			return false
		}
		s.byStart[&body[0]] = page
	}
	page.readers++
	return true
}

func (s *sentPages) remove(body []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	page := s.byStart[&body[0]]
	if page.readers--; page.readers == 0 {
		page.room.Release()
		delete(s.byStart, &body[0])
	}
}
