package valkeystore_test

import (
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// One node decides on a renewal in time, but another reports the slot as lost before that is stored.
func TestASlowRenewalDoesNotReviveALostSlot(t *testing.T) {
	t.Parallel()
	const life = 300 * time.Millisecond
	t.Run("alone", func(t *testing.T) { renewSlowly(t, life) })
	t.Run("beside another", func(t *testing.T) { renewSlowly(t, time.Hour, life) })
}

// renewSlowly takes a slot for each of ttls, and renews the last.
func renewSlowly(t *testing.T, ttls ...time.Duration) {
	url, name := testkit.StartValkey(t).URL+"?timeout=30s", []byte("slots")
	node := func() func(backend.OpFunc) error {
		space := join(t, url).store.Namespace("n")
		return func(op backend.OpFunc) error {
			_, err := space.Update(t.Context(), 0, [][]byte{name, ops.SpareKey(name)}, op)
			return err
		}
	}
	slow, other := node(), node()

	var token core.Token
	var deadline int64
	for _, ttl := range ttls {
		testkit.NoError(t, slow(func(tx backend.Tx) (err error) {
			token, err = ops.Acquire(tx, name, core.Lease{Holders: 2, TTL: ttl}, new(backend.WaitBudget))
			deadline = tx.Now() + ttl.Milliseconds()
			return err
		}))
	}

	var released error
	renewed := slow(func(tx backend.Tx) error {
		for released == nil && t.Context().Err() == nil {
			released = other(func(tx backend.Tx) error {
				if tx.Now() < deadline {
					return nil
				}
				return ops.ReleaseLease(tx, name, token)
			})
		}
		return ops.RenewLease(tx, name, token, time.Hour)
	})
	is(t, released, core.ErrNotOwner)
	is(t, renewed, core.ErrNotOwner)
}
