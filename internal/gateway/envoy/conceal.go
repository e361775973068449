package envoy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"regexp"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config/domains"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// credential fits the value of an Authorization header, and a JWT.
var credential = regexp.MustCompile(`^(?i:bearer|basic) \S+$|^eyJ[\w-]+\.[\w-]+\.`)

// conceal returns the name of a tenant or caller that was sent as it is or as a
// secret, and the plain name that a store may still count it under.
func conceal(sent, secret string) (name, plain string) {
	switch value := cmp.Or(sent, secret); {
	case len(value) > core.MaxIdentitySize: // an error would pass an Envoy that fails open
		return domains.Digest(value), ""
	case secret != "", credential.MatchString(value):
		return domains.Digest(value), value
	}
	return sent, ""
}

// plainNames are a step's tenant and caller before they were concealed. Earlier
// releases stored counters under those.
type plainNames struct{ Tenant, Caller string }

// errUncounted stops a batch, before it writes, that finds no counter for a
// concealed name.
var errUncounted = errors.New("a counter may be stored under a plain name")

// mayBeStoredPlain reports whether a counter of the step is missing, and could be
// under its plain name.
func (s *step) mayBeStoredPlain(tx backend.Tx) bool {
	subject := &s.op.Subject
	if cmp.Or(s.plain.Tenant, subject.Tenant) == subject.Tenant && cmp.Or(s.plain.Caller, subject.Caller) == subject.Caller {
		return false
	}
	for _, key := range s.op.Keys() {
		if tx.Get(key).Kind == backend.None {
			return true
		}
	}
	return false
}

// adoptPlain moves the step's counters from its plain names to its concealed ones.
func (s *step) adoptPlain(ctx context.Context, policies *policy.Service, ns backend.Namespace) error {
	former := policy.Op{Request: s.op.Request}
	former.Subject.Tenant = cmp.Or(s.plain.Tenant, former.Subject.Tenant)
	former.Subject.Caller = cmp.Or(s.plain.Caller, former.Subject.Caller)
	s.plain = plainNames{}
	if err := policies.Prepare(&former); err != nil || len(former.Keys()) != len(s.op.Keys()) {
		return err // or the policy has just changed
	}
	for i, from := range former.Keys() {
		m := move{from: from, to: s.op.Keys()[i]}
		if bytes.Equal(m.from, m.to) {
			continue
		}
		// Looking first spares a cluster an operation over two slots.
		err := backend.Run(ctx, ns, 0, [][]byte{m.from}, &m)
		if err == nil && m.found {
			m.write = true
			err = backend.Run(ctx, ns, 0, [][]byte{m.from, m.to}, &m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A move renames a counter, unless the new name has one already.
type move struct {
	from, to     []byte
	write, found bool
}

// Run implements [backend.Op].
func (m *move) Run(tx backend.Tx) error {
	v := tx.Get(m.from)
	if m.found = v.Kind == backend.Counter; !m.found || !m.write {
		return nil
	}
	v.Data = bytes.Clone(v.Data)
	if err := tx.Admit(m.to, backend.None, backend.Synced); err != nil {
		return err
	}
	if tx.Get(m.to).Kind == backend.None {
		tx.Put(m.to, v, backend.Synced)
	}
	tx.Delete(m.from, backend.Synced)
	return nil
}
