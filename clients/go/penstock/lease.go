package penstock

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

var _ core.Windows = (*Client)(nil)

// Acquire implements [core.Leases]. A lease whose reply was lost is not used,
// and expires after its TTL.
func (c *Client) Acquire(ctx context.Context, key string, lease core.Lease) (core.Token, error) {
	cmd := keyCommand(onlyOnce, "LEASE", key)
	if lease.Holders != 0 {
		cmd = keyCommand(onlyOnce, "SEMAPHORE", key).int(lease.Holders)
	}
	held := func(r reply) bool { return r.isNull() }
	r, err := c.await(ctx, cmd.millis("ttl", lease.TTL), lease.Wait, held)
	if err != nil {
		return 0, err
	}
	if held(r) {
		return 0, core.ErrHeld
	}
	token, err := r.int()
	return core.Token(token), err
}

// RenewLease implements [core.Leases].
func (c *Client) RenewLease(ctx context.Context, key string, token core.Token, ttl time.Duration) error {
	return c.confirm(ctx, keyCommand(repeatable, "RENEW", key).token(token).millis("ttl", ttl), core.ErrNotOwner)
}

// ReleaseLease implements [core.Leases].
func (c *Client) ReleaseLease(ctx context.Context, key string, token core.Token) error {
	return c.giveUp(ctx, keyCommand(repeatable, "RELEASE", key).token(token))
}

// ClaimWindow implements [core.Windows].
func (c *Client) ClaimWindow(ctx context.Context, key string, claim core.WindowClaim) (core.Token, error) {
	cmd := keyCommand(repeatable, "WINDOW", key).int(claim.Start.UnixMilli()).add(claim.ID).millis("ttl", claim.TTL)
	r, err := c.await(ctx, cmd, claim.Wait, func(r reply) bool { return r.is("busy") })
	if err != nil {
		return 0, err
	}
	f := r.fields()
	switch word := f.text(); word {
	case "busy":
		return 0, core.ErrHeld
	case "taken":
		return 0, nil
	case "acquired":
		token := core.Token(f.int())
		return token, f.end()
	default:
		return 0, unexpected(fmt.Errorf("state %q", word))
	}
}
