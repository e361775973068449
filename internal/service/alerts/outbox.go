// Package alerts takes the alerts of thresholds to the job queue. A queue cannot
// be written in the same step as a tenant's counters, so a charge leaves its
// alerts in an outbox beside them, and a relay moves them on.
package alerts

import (
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// KeyPrefix starts the key of each outbox.
const KeyPrefix = backend.AlertPrefix

// form is among those of counters; see docs/reference/storage-format.md.
const form = 10

// An Outbox is what is stored about the thresholds of one tenant's limit.
type Outbox struct {
	limit.Notified
	Until   int64 // when Notified no longer matters; zero for never
	Pending []Pending
}

// Pending is an alert that may not be in the queue yet.
type Pending struct{ ID, JSON string }

// Load reads the outbox under key, which is empty if there is none.
func Load(tx backend.Tx, key []byte) (o Outbox, err error) {
	v := tx.Get(key)
	if v.Kind == backend.None {
		return o, nil
	}
	in := codec.NewReader(v.Data)
	if v.Kind != backend.Counter || in.Byte() != form {
		return o, core.ErrWrongType
	}
	o.Since, o.Mark, o.Until = in.Int(), in.Int(), in.Int()
	for in.More() {
		o.Pending = append(o.Pending, Pending{string(in.Bytes()), string(in.Bytes())})
	}
	return o, in.Err()
}

// Store writes the outbox. It does not expire while an alert is pending.
func (o *Outbox) Store(tx backend.Tx, key []byte, d backend.Durability) {
	v := backend.Value{Kind: backend.Counter, Expires: o.Until}
	v.Data = codec.AppendInt(codec.AppendInt(codec.AppendInt(append(tx.Scratch(), form), o.Since), o.Mark), o.Until)
	for _, p := range o.Pending {
		v.Data, v.Expires = codec.AppendBytes(codec.AppendBytes(v.Data, p.ID), p.JSON), 0
	}
	if v.Expires != 0 && v.Expires <= tx.Now() {
		tx.Delete(key, d)
	} else {
		tx.Put(key, v, d)
	}
}
