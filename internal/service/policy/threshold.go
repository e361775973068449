package policy

import (
	"crypto/rand"
	"encoding/json"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/alerts"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// maxPending bounds an outbox while the queue takes nothing.
const maxPending = 64

// watch finds the outboxes that the op changes. A threshold for whose alert there
// is no room stays unreported, so the charge goes through and a later one tries again.
func (op *Op) watch(tx backend.Tx) {
	for i := range op.meters {
		m := &op.meters[i]
		if m.outbox = nil; m.outboxKey == nil || !m.Dirty && !m.Spent(&op.Charge, op.time) {
			continue
		}
		switch op.Action {
		case Check, Adjust:
			m.outbox = op.raiseAlerts(tx, m)
			m.Dirty = m.Dirty || m.outbox != nil
		case Credit:
			if o, err := alerts.Load(tx, m.outboxKey); err == nil && o.Credited(&m.Meter) != o.Notified {
				o.Notified = o.Credited(&m.Meter)
				m.outbox = new(o)
			}
		}
	}
}

// raiseAlerts returns the outbox of m with an alert for each threshold that is newly reached, or nil.
func (op *Op) raiseAlerts(tx backend.Tx, m *meter) *alerts.Outbox {
	spent := m.Spent(&op.Charge, op.time)
	reached := spent
	for threshold := range m.Thresholds {
		reached = reached || m.Reached(threshold, op.time)
	}
	if !reached {
		return nil
	}
	o, err := alerts.Load(tx, m.outboxKey)
	if err != nil || len(o.Pending) >= maxPending {
		return nil
	}
	o.Notified, o.Until = o.Current(&m.Meter, op.time)
	before := o.Notified
	for threshold, text := range m.Thresholds {
		if (spent || m.Reached(threshold, op.time)) && !before.Has(&m.Meter, threshold) {
			o.Notified, o.Pending = o.With(&m.Meter, threshold), append(o.Pending, op.alert(m, text))
		}
	}
	known := op.tenant != nil || m.Prepaid()
	if o.Notified == before || !known && tx.Crowded(m.outboxKey, backend.Customer) || tx.Admit(m.outboxKey, backend.Counter, backend.Synced) != nil {
		return nil
	}
	return new(o)
}

func (op *Op) alert(m *meter, threshold string) alerts.Pending {
	now, used := time.UnixMilli(op.time.Wall).UTC(), m.Counter.InUse(op.time)
	a := core.Alert{ID: "evt_" + rand.Text(), Type: "balance.low", Timestamp: now, Data: core.AlertData{
		Namespace: op.Namespace, Tenant: op.Subject.Tenant, Policy: op.Subject.Policy, Name: m.Name, Unit: m.Unit,
		Threshold: threshold, Limit: m.Rule.Capacity, Used: used, Remaining: m.Rule.Capacity - used,
	}}
	if !m.Prepaid() {
		a.Type, a.Data.Resets = "limit.threshold", now.Add(m.Status(op.time).Reset)
	}
	text, _ := json.Marshal(a) // strings, integers and times of this era cannot fail
	return alerts.Pending{ID: a.ID, JSON: string(text)}
}

func (op *Op) writeOutbox(tx backend.Tx, m *meter, d backend.Durability) {
	if m.outbox != nil {
		m.outbox.Store(tx, m.outboxKey, d)
		op.service.alerts.Note(op.Namespace, m.outboxKey)
	}
}
