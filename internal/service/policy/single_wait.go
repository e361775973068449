package policy

import (
	"cmp"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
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

func (k *KeyWait) try(tx backend.Tx, w *limit.Waiter) (awaited []byte, err error) {
	m, isNew, err := k.load(tx)
	if err != nil {
		return nil, err
	}
	var d core.Decision
	questions := []*limit.Question{{Meters: []*limit.Meter{m}, Charge: &core.Charge{Cost: k.Cost}, Time: limit.Time{Now: tx.Now()}, Decision: &d}}
	if on, err := w.Queue(questions, tx.Token); err != nil {
		return nil, err
	} else if on != nil {
		return k.Key, k.store(tx, m, isNew)
	}
	if err := cmp.Or(limit.Decide(questions, tx.Token), k.store(tx, m, isNew)); err != nil {
		return nil, err
	}
	k.Decision = core.Decision{Outcome: d.Outcome, Remaining: d.Remaining, RetryAfter: d.RetryAfter, Reset: d.Reset, At: d.At}
	if d.Allowed() {
		tx.Note(stats.LimitAllowed)
	} else {
		tx.Note(stats.LimitRefused)
	}
	return nil, nil
}

// TakeBack undoes the charge of k's decision.
func (k *KeyWait) TakeBack(tx backend.Tx) error {
	k.Cost = cmp.Or(k.Cost, 1)
	m, isNew, err := k.load(tx)
	if err != nil {
		return err
	}
	limit.Adjust([]*limit.Meter{m}, &core.Charge{Cost: -k.Cost, Undo: k.Decision.At}, limit.Time{Now: tx.Now()})
	return k.store(tx, m, isNew)
}

func (k *KeyWait) leave(tx backend.Tx, w *limit.Waiter) error {
	m, isNew, err := k.load(tx)
	if err != nil {
		return err
	}
	m.Leave(w.Ticket)
	return k.store(tx, m, isNew)
}

func (k *KeyWait) load(tx backend.Tx) (m *limit.Meter, isNew bool, err error) {
	m = &limit.Meter{Limit: &k.Limit, Rule: limit.RuleOf(&k.Limit, limit.TermsOf(&k.Limit))}
	if err := validateKeyCheck(k.Key, &k.Limit, k.Cost, m.Rule.Capacity); err != nil {
		return nil, false, err
	}
	v, err := getCounter(tx, k.Key)
	if err != nil {
		return nil, false, err
	}
	if _, err := readMeter(m, v.Data); err != nil {
		return nil, false, err
	}
	t := limit.Time{Now: tx.Now()}
	if !fitRule(&m.Rule, &m.Counter, t) {
		return nil, false, errKeyAlgorithm
	}
	m.Begin(t)
	m.Expires, m.Dirty = v.Expires, false
	return m, v.Kind == backend.None, nil
}

func (k *KeyWait) store(tx backend.Tx, m *limit.Meter, isNew bool) error {
	if !m.Dirty {
		return nil
	}
	d, err := admitKey(tx, k.Key, isNew, k.Limit.Durable)
	if err != nil {
		return err
	}
	expires := max(m.Counter.Expires(m.Rule, limit.Time{Now: tx.Now()}), m.Line.Expires())
	tx.Put(k.Key, backend.Value{Kind: backend.Counter, Expires: expires, Data: appendMeter(tx.Scratch(), m)}, d)
	return nil
}
