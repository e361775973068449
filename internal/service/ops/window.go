package ops

import (
	"cmp"
	"errors"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/window"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// WindowLogKey returns the key that [ClaimWindow] needs beside those of a lease.
func WindowLogKey(key []byte) []byte { return append(slices.Clip(key), ":last"...) }

// ClaimWindow takes a window and the lease on key, both or neither. It returns
// a zero token if the window was taken before.
func ClaimWindow(tx backend.Tx, key []byte, want core.WindowClaim, budget *backend.WaitBudget) (core.Token, error) {
	start := want.Start.UnixMilli()
	if start <= 0 || start > tx.Wall()+window.MaxSkew {
		return 0, invalid("start", "must be after 1970, and at most 5 minutes ahead of the store's clock")
	}
	err := cmp.Or(checkKey(key), checkSize("id", len(want.ID), 1, maxLabel), checkLife("ttl", want.TTL), checkSpan("wait", want.Wait))
	if err != nil {
		return 0, err
	}
	logKey := WindowLogKey(key)
	stored, err := get(tx, logKey, backend.String)
	if err != nil {
		return 0, err
	}
	log, err := window.Decode(stored.Data)
	if err != nil {
		return 0, core.ErrWrongType
	}

	if last := log.Latest; last.Start == start && last.ID == want.ID {
		// The caller never heard the answer, so the window has not run. If its
		// lease has expired meanwhile, it gets a new one.
		if err := RenewLease(tx, key, last.Token, want.TTL); !errors.Is(err, core.ErrNotOwner) {
			return last.Token, err
		}
	} else if log.Taken(start) {
		return 0, nil
	}
	if err := tx.Admit(logKey, backend.String, backend.Synced); err != nil {
		return 0, err
	}
	token, err := Acquire(tx, key, core.Lease{TTL: want.TTL, Wait: want.Wait}, budget)
	if err != nil {
		return 0, err
	}
	log = log.Take(window.Claim{Start: start, ID: want.ID, Token: token})
	tx.Put(logKey, backend.Value{Kind: backend.String, Data: log.Append(tx.Scratch())}, backend.Synced)
	return token, nil
}
