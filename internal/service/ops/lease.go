package ops

import (
	"cmp"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rules/lease"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Acquire takes a lock or a semaphore slot. With a wait budget it parks while
// all are taken.
func Acquire(tx backend.Tx, name []byte, want core.Lease, budget *backend.WaitBudget) (core.Token, error) {
	if want.Holders < 0 || want.Holders > core.MaxCount {
		return 0, invalid("holders", "must be between 1 and 2^53")
	}
	if err := cmp.Or(checkLife("ttl", want.TTL), checkSpan("wait", want.Wait)); err != nil {
		return 0, err
	}
	kind := backend.Lease
	if want.Holders > 0 {
		kind = backend.Semaphore
	}
	key, holders, found, err := loadHolders(tx, name)
	if err != nil {
		return 0, err
	}
	if found != backend.None && found != kind {
		return 0, core.ErrWrongType
	}
	if full, until := holders.Full(max(want.Holders, 1)); full {
		budget.Park(tx, key, want.Wait, until)
		return 0, core.ErrHeld
	}
	holder := lease.Holder{Token: tx.Token(), Deadline: tx.Now() + timing.Millis(want.TTL)}
	if err := storeHolders(tx, key, kind, append(holders, holder)); err != nil {
		return 0, err
	}
	return holder.Token, nil
}

// RenewLease makes token's slot last for ttl from now.
func RenewLease(tx backend.Tx, key []byte, token core.Token, ttl time.Duration) error {
	if err := checkLife("ttl", ttl); err != nil {
		return err
	}
	return reviseHolders(tx, key, func(hs lease.Holders) (lease.Holders, bool) {
		return hs.Renew(token, tx.Now()+timing.Millis(ttl))
	})
}

// ReleaseLease frees token's slot.
func ReleaseLease(tx backend.Tx, key []byte, token core.Token) error {
	return reviseHolders(tx, key, func(hs lease.Holders) (lease.Holders, bool) { return hs.Release(token) })
}

func reviseHolders(tx backend.Tx, name []byte, rule func(lease.Holders) (lease.Holders, bool)) error {
	key, holders, kind, err := loadHolders(tx, name)
	if err != nil {
		return err
	}
	holders, ok := rule(holders)
	if ok {
		return storeHolders(tx, key, kind, holders)
	}
	// Dropping the slots that have expired makes the refusal final: a renewal
	// that another node decided on earlier then conflicts with this write.
	if len(holders) == 0 || len(holders.Append(tx.Scratch())) < len(tx.Get(key).Data) {
		_ = storeHolders(tx, key, kind, holders) // the refusal holds without it
	}
	return core.ErrNotOwner
}

// loadHolders returns the key of a lease, its live holders and its kind.
func loadHolders(tx backend.Tx, name []byte) ([]byte, lease.Holders, backend.Kind, error) {
	if err := checkKey(name); err != nil {
		return nil, nil, backend.None, err
	}
	key := leaseKey(tx, name)
	v := tx.Get(key)
	if v.Kind != backend.None && !isLease(v.Kind) {
		return nil, nil, v.Kind, core.ErrWrongType
	}
	holders, err := lease.Decode(v.Data)
	return key, holders.Live(tx.Now()), v.Kind, err
}

func storeHolders(tx backend.Tx, key []byte, kind backend.Kind, holders lease.Holders) error {
	if len(holders) == 0 {
		return remove(tx, key)
	}
	if err := tx.Admit(key, kind, backend.Synced); err != nil {
		return err
	}
	tx.Put(key, backend.Value{Kind: kind, Expires: holders.Expires(), Data: holders.Append(tx.Scratch())}, backend.Synced)
	return nil
}
