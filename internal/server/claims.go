package server

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	// claimSilence is how long an owner may have been silent and still be waited
	// for. One that is alive renews three times in each lock.
	claimSilence = core.DefaultLock / 2

	claimPoll = 20 * time.Millisecond

	// Services that stop together with the server may make some last claims during
	// the first round. Others never stop making them, so the second is the last.
	claimRounds = 2

	mostClaims = 1 << 20 // in one database
)

// A claim names an idempotency record whose request is running.
type claim struct {
	namespace backend.Namespace
	db        int
	key       []byte
}

// awaitClaims puts a stop off until the requests that hold claims have saved their
// answers. At a reboot their services stop too, and cannot retry until the server
// is back. It refuses nothing meanwhile, so a restart is no longer an outage for it.
func (s *server) awaitClaims() {
	ctx, cancel := context.WithTimeout(context.Background(), s.ClaimTimeout)
	defer cancel()
	for range claimRounds {
		claims := s.liveClaims(ctx)
		if len(claims) == 0 {
			return
		}
		s.Logger.Info("waiting for idempotent requests to finish", "requests", len(claims))
		for len(claims) > 0 {
			if !timing.Sleep(ctx, claimPoll) {
				s.Logger.Warn("idempotent requests have not finished", "requests", len(claims))
				return
			}
			claims = slices.DeleteFunc(claims, func(c claim) bool { return !c.live() })
		}
	}
}

// liveClaims finds none on a shared back end, where any node can end a claim.
func (s *server) liveClaims(ctx context.Context) (claims []claim) {
	for _, name := range s.node.Backend.Names() {
		namespace := s.node.Backend.Namespace(name)
		for db := range backend.Databases {
			// If the store or the time fails the search, what it has found is waited for.
			keys, _ := namespace.FindRecords(ctx, db, backend.RecordQuery{Open: true, Most: mostClaims})
			for _, key := range keys {
				claims = append(claims, claim{namespace, db, []byte(key)})
			}
		}
	}
	return slices.DeleteFunc(claims, func(c claim) bool { return !c.live() })
}

// live reports whether the claim is pending, and its owner was heard of lately.
func (c claim) live() (live bool) {
	_, err := c.namespace.Update(context.Background(), c.db, [][]byte{c.key}, backend.OpFunc(func(tx backend.Tx) error {
		r, err := ops.LoadRecord(tx, c.key)
		heard := max(r.Began, r.LockedUntil-r.Lock)
		live = r.State(tx.Now()) == core.Pending && tx.Now()-heard < claimSilence.Milliseconds()
		return err
	}))
	return live && err == nil
}
