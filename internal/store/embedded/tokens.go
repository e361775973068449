package embedded

import (
	"sync"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// tokens counts upwards under a ceiling that is journalled ahead of use. A
// start goes on from the ceiling, or from the wall clock in microseconds if
// that is greater, which covers a directory restored from an old copy.
type tokens struct {
	last  atomic.Int64
	quiet atomic.Int64 // up to here a token needs no look at the ceiling

	mu      sync.Mutex
	ceiling int64
	raised  backend.Position // of the effect that set the ceiling
	safe    int64            // the greatest ceiling known to be durable
}

const (
	tokenLead = 1 << 22

	// latestTokenStart, in 2184, leaves 2^51 tokens below 2^53 whatever the
	// wall clock claims.
	latestTokenStart = 3 << 51
)

func (t *tokens) start(wallMicros int64) {
	t.safe = t.ceiling
	t.last.Store(max(t.ceiling, min(wallMicros, latestTokenStart)))
}

// reserveTokens raises the ceiling before the first token is asked for, so that
// permits and cache fills go on if the disk has filled up by then.
func (k *Keyspace) reserveTokens() {
	k.tokens.mu.Lock()
	defer k.tokens.mu.Unlock()
	k.setCeiling(k.tokens.last.Load() + tokenLead)
	k.journal.Flush()
}

// mint returns a token, and what must be durable before anyone sees it.
func (k *Keyspace) mint() (core.Token, backend.Position) {
	t := &k.tokens
	n := t.last.Add(1)
	if k.journal == nil || n <= t.quiet.Load() {
		return core.Token(n), 0
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if k.synced() >= t.raised {
		t.safe = t.ceiling
	}
	if n > t.ceiling || n > t.ceiling-tokenLead/2 && t.safe == t.ceiling {
		k.setCeiling(n + tokenLead)
	}
	t.quiet.Store(min(t.safe, t.ceiling-tokenLead/2))
	if n <= t.safe {
		return core.Token(n), 0
	}
	return core.Token(n), t.raised
}

// setCeiling needs the lock of the tokens.
func (k *Keyspace) setCeiling(ceiling int64) {
	var out effects
	out.ceiling(ceiling)
	k.tokens.ceiling, k.tokens.raised = ceiling, k.append(&out)
}
