package share

import (
	"cmp"
	"net/http"
	"sync"

	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	generationSize = 1 << 16 // of the established owners
	recordOverhead = 100     // about what a back end adds to a key and its value
)

// Strangers are the owners that have had nothing but errors. Each may be made up, and
// so bring a new share. An error may follow an effect and has to be kept, so they get one
// share between them, and beyond it no new claim. It is safe for concurrent use.
//
// Nothing of it is stored: a restart forgets the established, but the errors too.
type Strangers struct {
	mu         sync.Mutex
	errors     Fading
	young, old map[Account]bool // the established; those without a success in two generations go
}

// Note follows the admission of v in place of old.
func (s *Strangers) Note(key []byte, old, v backend.Value, now int64) {
	if old.Kind != backend.Record || v.Data == nil || !replay.IsOpen(old.Data) || replay.IsOpen(v.Data) {
		return
	}
	r, _ := replay.Decode(v.Data, 0)
	who := accountsOf(key, &r).client()
	if who == 0 || r.Phase != replay.Done {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.young[who]:
	case statusOf(r.Result) < http.StatusBadRequest:
		if s.young == nil || len(s.young) >= generationSize {
			s.young, s.old = map[Account]bool{}, s.young
		}
		s.young[who] = true
	case !s.old[who]:
		s.errors.Add(int64(len(key)+len(v.Data)+recordOverhead), now, now+r.Retention)
	}
}

// Held returns the bytes of all their errors if a is the claim of a stranger, and otherwise zero.
func (s *Strangers) Held(a *Ask, now int64) int64 {
	who := a.client()
	if !a.claim || who == 0 {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.young[who] || s.old[who] {
		return 0
	}
	return s.errors.Held(now)
}

// client returns the account that a client can make up, or zero if there is none.
func (a Accounts) client() Account {
	if a.Owner == rejected || a.Owner == ownKeys {
		return 0
	}
	return cmp.Or(a.Member, a.Owner)
}
