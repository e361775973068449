package policy

import (
	"fmt"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// BalancePrefix starts the keys of balances and of their credits. They are apart
// from other counters so that a limit which changes its algorithm loses no money.
const BalancePrefix = backend.BalancePrefix

// CreditRequest returns the request for a credit.
func CreditRequest(c core.Credit) Request {
	return Request{Action: Credit, Subject: core.Subject{Policy: c.Policy, Tenant: c.Tenant}, Credit: c}
}

// appendTenantKey appends "prefix{tenant}:policy:limit". Nobody can credit the empty tenant.
func (op *Op) appendTenantKey(buf []byte, prefix string, m *meter) []byte {
	buf = append(append(buf, prefix...), '{')
	if s := &op.Subject; s.Tenant != "" {
		buf = appendEscaped(buf, s.Tenant)
	} else {
		buf = appendEscaped(append(buf, addressMark), s.Address)
	}
	return append(append(appendEscaped(append(buf, "}:"...), op.Subject.Policy), ':'), m.Name...)
}

// credited returns the balance that a credit names, or nil.
func (op *Op) credited() *meter {
	for i := range op.meters {
		if m := &op.meters[i]; m.Name == op.Credit.Name && m.Algorithm == core.Balance {
			return m
		}
	}
	return nil
}

func (op *Op) prepareCredit() error {
	switch c := &op.Credit; {
	case c.Tenant == "":
		return invalid("tenant", "is required")
	case op.credited() == nil:
		return invalid("name", "must be that of a balance in the policy")
	case c.Amount < 1 || c.Amount > core.MaxCount:
		return invalid("amount", "must be from 1 to 2^53")
	case c.ID == "" || len(c.ID) > core.MaxChargeIDSize:
		return invalid("id", fmt.Sprintf("must be 1 to %d bytes", core.MaxChargeIDSize))
	}
	op.idKey = appendEscaped(append(slices.Clone(op.credited().key), '#'), op.Credit.ID)
	op.keys = append(op.keys, op.idKey)
	return nil
}

// credit adds to a balance, and keeps the ID for good in the same step.
func (op *Op) credit(tx backend.Tx) error {
	m := op.credited()
	earlier, err := getCounter(tx, op.idKey)
	if err != nil {
		return err
	}
	if earlier.Kind != backend.None {
		in := codec.NewReader(earlier.Data)
		if in.Byte() != creditForm {
			return core.ErrWrongType
		}
		if amount := in.Int(); amount != op.Credit.Amount {
			return invalid("id", fmt.Sprintf("was used for a credit of %d", amount))
		}
		backend.Confirm(tx, op.idKey)
		op.Credited = core.Credited{Balance: m.Counter.Balance(), Duplicate: true}
		return nil
	}
	if !m.Credit(op.Credit.Amount) {
		return invalid("amount", "would take the sum of this balance's credits past 2^53")
	}
	if err := tx.Admit(op.idKey, backend.Counter, backend.Synced); err != nil {
		return err
	}
	if err := op.commit(tx); err != nil {
		return err
	}
	data := codec.AppendInt(codec.AppendInt(append(tx.Scratch(), creditForm), op.Credit.Amount), op.time.Wall)
	tx.Put(op.idKey, backend.Value{Kind: backend.Counter, Data: data}, backend.Synced)
	op.Credited = core.Credited{Balance: m.Counter.Balance()}
	return nil
}
