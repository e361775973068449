package penstock

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

var _ core.Revocations = (*Client)(nil)

// RevokeToken implements [core.Revocations].
func (c *Client) RevokeToken(ctx context.Context, id string, expires time.Time) error {
	_, err := c.do(ctx, newCommand(repeatable, "REVOKE.TOKEN", id).timeOption("EXPIRES", roundUp(expires)))
	return err
}

// RevokeSubject implements [core.Revocations].
func (c *Client) RevokeSubject(ctx context.Context, subject string, cutoff core.Cutoff) error {
	_, err := c.do(ctx, newCommand(repeatable, "REVOKE.SUBJECT", subject).
		timeOption("BEFORE", roundUp(cutoff.Before)).millisOption("KEEP", "keep", cutoff.Keep))
	return err
}

// Revoked implements [core.Revocations]. With an error it reports true.
func (c *Client) Revoked(ctx context.Context, token core.TokenClaims) (bool, error) {
	n, err := c.count(ctx, newCommand(repeatable, "REVOKE.CHECK").textOption("ID", token.ID).textOption("SUBJECT", token.Subject).
		timeOption("ISSUED", token.IssuedAt).timeOption("EXPIRES", token.Expires))
	return n != 0 || err != nil, err
}
