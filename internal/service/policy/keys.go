package policy

import (
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/alerts"
)

// What the keys of counters start with.
const (
	quotaPrefix  = "penstock:quota:{"
	inlinePrefix = "penstock:limit:{"
)

// Marks that tell what a part of a key is. Escaping keeps them out of names.
const (
	addressMark = '@'
	callerMark  = '~'
	sharedMark  = '*'
)

// deriveKeys names the counter of each meter, and the markers of the charge ID and the series.
// The hash tag keeps the keys of one tenant together.
func (op *Op) deriveKeys() {
	s := &op.Subject
	buf, keys := op.keyBuf[:0], op.keys[:0]
	for i := range op.meters {
		m, start := &op.meters[i], len(buf)
		if m.Algorithm == core.Balance {
			buf = op.appendTenantKey(buf, BalancePrefix, m)
		} else {
			buf = append(op.appendPrefix(buf, m.Per), m.Name...)
		}
		switch {
		case m.Per != core.PerCaller:
		case s.Caller != "":
			buf = appendEscaped(append(buf, ':'), s.Caller)
		default:
			buf = appendEscaped(append(buf, ':', addressMark), s.Address)
		}
		m.key = buf[start:] // if buf moves, the old array still holds this key
		keys = append(keys, m.key)
		if m.outboxKey, start = nil, len(buf); m.NotifyAt != "" && s.Tenant != "" {
			buf = op.appendTenantKey(buf, alerts.KeyPrefix, m)
			m.outboxKey = buf[start:]
			keys = append(keys, m.outboxKey)
		}
	}

	op.idKey = nil
	if op.Charge.ID != "" {
		start, use := len(buf), "#check:"
		if op.Action == Adjust && op.Charge.Admitted == 0 && !op.followsCheck() {
			use = "#adjust:"
		}
		buf = appendEscaped(append(op.appendPrefix(buf, core.PerCaller), use...), s.Caller)
		buf = appendEscaped(append(buf, ':'), op.Charge.ID)
		op.idKey = buf[start:]
		keys = append(keys, op.idKey)
	}
	if start := len(buf); op.series.Number != 0 {
		buf = appendEscaped(append(op.appendPrefix(buf, core.PerCaller), "#series:"...), op.series.Series)
		op.series.key = buf[start:]
		keys = append(keys, op.series.key)
	}
	op.keyBuf, op.keys = buf, keys
}

// appendPrefix appends "penstock:quota:{tag}:policy:".
func (op *Op) appendPrefix(buf []byte, per core.Per) []byte {
	if op.policy != nil {
		buf = append(buf, quotaPrefix...)
	} else {
		buf = append(buf, inlinePrefix...)
	}
	switch s := &op.Subject; {
	case per == core.PerAll:
		buf = appendEscaped(append(buf, sharedMark), s.Policy)
	case s.Tenant != "" && per != core.PerAddress:
		buf = appendEscaped(buf, s.Tenant)
	case per == core.PerCaller && s.Caller != "":
		// Under the address, a caller would get a new allowance by moving.
		buf = appendEscaped(append(buf, callerMark), s.Caller)
	default:
		buf = appendEscaped(append(buf, addressMark), s.Address)
	}
	return append(appendEscaped(append(buf, "}:"...), op.Subject.Policy), ':')
}

// appendEscaped percent-encodes all but letters, digits, dots, dashes and underscores.
// Unlike format.AppendPart it also escapes "~", which marks a caller in a hash tag.
func appendEscaped(buf []byte, s string) []byte {
	const hex = "0123456789ABCDEF"
	done := 0
	for i := range len(s) {
		switch c := s[i]; {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', 'A' <= c && c <= 'Z', c == '.', c == '-', c == '_':
		default:
			buf, done = append(append(buf, s[done:i]...), '%', hex[c>>4], hex[c&15]), i+1
		}
	}
	return append(buf, s[done:]...)
}
