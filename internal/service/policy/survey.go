package policy

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const readsAtOnce = 256

// ReadEach visits the usage of many subjects under the policies of view, which
// need not be in force. It leaves out those whose policy is not there.
func (s *Service) ReadEach(ctx context.Context, space backend.Namespace, view *catalog.View, subjects []core.Subject, visit func(*Op)) error {
	ops := make([]Op, min(len(subjects), readsAtOnce))
	tasks := make([]backend.Task, 0, len(ops))
	for chunk := range slices.Chunk(subjects, readsAtOnce) {
		tasks = tasks[:0]
		for _, subject := range chunk {
			op := &ops[len(tasks)]
			op.Request = Request{Action: Read, Subject: subject}
			if err := op.prepare(s, view); errors.Is(err, core.ErrUnknownPolicy) {
				continue
			} else if err != nil {
				return err
			}
			tasks = append(tasks, backend.Task{Keys: op.keys, Op: op})
		}
		if err := backend.RunEach(ctx, space, 0, tasks, readsAtOnce); err != nil {
			return err
		}
		for i := range tasks {
			visit(&ops[i])
		}
	}
	return nil
}

// Refuses reports whether an op that has read its usage would refuse one more unit.
// It goes by the policy alone, as a dry run of the whole server soon ends.
func (op *Op) Refuses() bool {
	u := &op.Usage
	full := slices.ContainsFunc(u.Limits, func(l core.LimitUsage) bool { return l.Exceeded && !l.DryRun })
	return (u.Blocked || full) && !u.Exempt && !op.policy.DryRun
}

// EachOwner visits the owner of every counter, balance and meter of a tenant, or of
// all tenants if that is empty. It looks at all the keys of the namespace, and may
// visit an owner many times. Only a counter per caller has more than a policy and tenant.
func EachOwner(ctx context.Context, space backend.Namespace, tenant string, visit func(core.Subject)) error {
	prefix := "penstock:"
	if tenant != "" {
		prefix = string(append(appendEscaped([]byte(quotaPrefix), tenant), '}'))
	}
	return backend.EachKey(ctx, space, prefix, func(key string) {
		if owner, ok := ownerOf(key); ok {
			visit(owner)
		}
	})
}

// ownerOf reverses [Op.deriveKeys].
func ownerOf(key string) (owner core.Subject, ok bool) {
	brace := strings.IndexByte(key, '{') + 1
	switch key[:brace] {
	case quotaPrefix, inlinePrefix, meterPrefix, BalancePrefix + "{":
	default:
		return owner, false
	}
	tag, rest, _ := strings.Cut(key[brace:], "}:")
	policy, rest, _ := strings.Cut(rest, ":")
	if tag == "" || tag[0] == addressMark || tag[0] == callerMark || tag[0] == sharedMark || strings.HasPrefix(rest, "#") {
		return owner, false
	}
	owner = core.Subject{Policy: unescaped(policy), Tenant: unescaped(tag)}
	_, caller, _ := strings.Cut(rest, ":")
	if address, ok := strings.CutPrefix(caller, string(addressMark)); ok {
		owner.Address = unescaped(address)
	} else {
		owner.Caller = unescaped(caller)
	}
	return owner, owner.Tenant != "" && max(len(owner.Tenant), len(owner.Caller), len(owner.Address)) <= core.MaxIdentitySize
}

func unescaped(part string) string {
	text, _ := url.PathUnescape(part) // of a key that someone else wrote, it is empty
	return text
}
