package penstock

import (
	"context"
	"crypto/rand"

	"github.com/penstock-gateway/penstock/engine/core"
)

var (
	_ core.Replays   = (*Client)(nil)
	_ core.Questions = (*Client)(nil)
)

// Begin implements [core.Replays]. A request without a ClaimID gets one, so
// that it can be sent again after a lost reply.
func (c *Client) Begin(ctx context.Context, key string, req core.Request) (core.Claim, error) {
	if req.OnUnknown != "" && req.OnUnknown != core.Hold && req.OnUnknown != core.Retry {
		return core.Claim{}, &core.InvalidError{Field: "on_unknown", Reason: "must be hold or retry"}
	}
	if req.ClaimID == "" {
		req.ClaimID = rand.Text()
	}
	cmd := keyCommand(repeatable, "IDEM.BEGIN", key).add(req.Fingerprint, "CLAIM", req.ClaimID).
		millisOption("LOCK", "lock", req.Lock).
		millisOption("RETENTION", "retention", req.Retention).
		textOption("ONUNKNOWN", string(req.OnUnknown)).
		textOption("CREDENTIAL", req.Credential).
		textOption("METHOD", req.Method).
		textOption("PATH", req.Path).
		textOption("DATABASE", req.Database).
		millisOption("KEEP", "keep", req.Keep)
	if req.Resolver != "" {
		cmd.add("RESOLVER", req.Resolver, req.About)
	}
	if req.Peek {
		cmd.add("PEEK")
		req.Wait = 0
	}
	cmd.sizable = true
	r, err := c.await(ctx, cmd, req.Wait, func(r reply) bool { return r.is(string(core.Pending)) })
	if err != nil {
		return core.Claim{}, err
	}
	f := r.fields()
	claim := core.Claim{State: core.ClaimState(f.text())}
	switch claim.State {
	case core.Acquired:
		claim.Token, claim.Attempt = core.Token(f.int()), int(f.int())
	case core.Completed:
		claim.Result = f.bytes()
	case core.Unclaimed:
		if len(f.rest) > 0 {
			claim.Attempt = int(f.int())
		}
	case core.Unknown:
		if len(f.rest) > 0 {
			claim.Question = readQuestion(key, &f)
		}
	}
	return claim, f.end()
}

// Renew implements [core.Replays].
func (c *Client) Renew(ctx context.Context, key string, token core.Token) error {
	return c.confirm(ctx, keyCommand(repeatable, "IDEM.RENEW", key).token(token), core.ErrNotOwner)
}

// Complete implements [core.Replays].
func (c *Client) Complete(ctx context.Context, key string, token core.Token, result []byte) error {
	cmd := keyCommand(repeatable, "IDEM.COMPLETE", key).token(token).payload("result", result, core.MaxResultSize)
	return c.confirm(ctx, cmd, core.ErrNotOwner)
}

// Abort implements [core.Replays].
func (c *Client) Abort(ctx context.Context, key string, token core.Token) error {
	return c.giveUp(ctx, keyCommand(repeatable, "IDEM.ABORT", key).token(token))
}

// Abandon implements [core.Replays].
func (c *Client) Abandon(ctx context.Context, key string, token core.Token) error {
	return c.giveUp(ctx, keyCommand(repeatable, "IDEM.ABANDON", key).token(token))
}

// Inspect describes the record of key, and changes nothing.
func (c *Client) Inspect(ctx context.Context, key string) (core.Record, error) {
	r, err := c.do(ctx, keyCommand(repeatable, "IDEM.INSPECT", key))
	if err != nil {
		return core.Record{}, err
	}
	f := r.fields()
	record := core.Record{State: core.ClaimState(f.text()), AttemptID: core.Token(f.int()), Method: f.text(), Path: f.text()}
	return record, f.end()
}

// Settle gives an unknown outcome the result that retries will get. Attempt is
// the [core.Record.AttemptID] of what was looked into. It fails with
// [core.ErrNothingToSettle] if the outcome is not unknown, or is another attempt's.
func (c *Client) Settle(ctx context.Context, key string, attempt core.Token, result []byte) error {
	cmd := keyCommand(onlyOnce, "IDEM.SETTLE", key).add("ATTEMPT").token(attempt).payload("result", result, core.MaxResultSize)
	return c.confirm(ctx, cmd, core.ErrNothingToSettle)
}

// Free settles an unknown outcome as not having happened, so that the next
// request runs. It takes an attempt, and fails, like [Client.Settle].
func (c *Client) Free(ctx context.Context, key string, attempt core.Token) error {
	return c.confirm(ctx, keyCommand(onlyOnce, "IDEM.SETTLE", key).add("ATTEMPT").token(attempt), core.ErrNothingToSettle)
}

// NextQuestion implements [core.Questions].
func (c *Client) NextQuestion(ctx context.Context, resolver string) (*core.Question, error) {
	r, err := c.do(ctx, newCommand(repeatable, "IDEM.ASK", resolver))
	if err != nil || r.isNull() {
		return nil, err
	}
	f := r.fields()
	question := readQuestion(f.text(), &f)
	return question, f.end()
}

func readQuestion(key string, f *fields) *core.Question {
	return &core.Question{Key: key, AttemptID: core.Token(f.int()), Attempt: int(f.int()), About: f.text()}
}

// Postpone implements [core.Questions].
func (c *Client) Postpone(ctx context.Context, key string, attempt core.Token) error {
	return c.confirm(ctx, keyCommand(repeatable, "IDEM.POSTPONE", key).add("ATTEMPT").token(attempt), core.ErrNothingToSettle)
}
