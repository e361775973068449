package policy

import (
	"cmp"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A KeyWait is a [CheckKey] that waits for room.
type KeyWait struct {
	Namespace string
	Key       []byte
	Limit     core.Limit
	Cost      int64
	Wait      time.Duration

	Decision core.Decision
}

// KeyTurn returns the turn of k.
func (s *Service) KeyTurn(k *KeyWait, space backend.Namespace, db int) (*Turn, error) {
	k.Cost = cmp.Or(k.Cost, 1)
	return s.newTurn(k, k.Wait, k.Namespace, space, db), validateWait(k.Wait)
}

// Keys returns the one key.
func (k *KeyWait) Keys() [][]byte { return [][]byte{k.Key} }

func (*KeyWait) refresh() error { return nil }

func (k *KeyWait) try(tx backend.Tx, w *limit.Waiter) ([]byte, error) {
	m := &limit.Meter{Limit: &keyLimit}
	if err := loadKey(tx, k.Key, &k.Limit, k.Cost, m); err != nil {
		return nil, err
	}
	q := &limit.Question{Meters: []*limit.Meter{m}, Charge: &core.Charge{Cost: k.Cost}, Time: limit.Time{Now: tx.Now()}}
	on, err := w.Queue([]*limit.Question{q}, tx.Token)
	if err != nil {
		return nil, err
	}
	if on != nil {
		return k.Key, k.storeLine(tx, m)
	}
	if k.Decision, err = chargeKey(tx, k.Key, k.Limit.Durable, k.Cost, m); err != nil {
		return nil, err
	}
	return nil, k.storeLine(tx, m)
}

func (k *KeyWait) leave(tx backend.Tx, w *limit.Waiter) error {
	m := &limit.Meter{Limit: &keyLimit}
	if err := loadKey(tx, k.Key, &k.Limit, k.Cost, m); err != nil {
		return err
	}
	m.Leave(w.Ticket)
	return k.storeLine(tx, m)
}

func (k *KeyWait) storeLine(tx backend.Tx, m *limit.Meter) error {
	if !m.Dirty {
		return nil
	}
	return storeKey(tx, k.Key, m, backend.Coalesced)
}
