package command

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/ops"
)

func revocationCommands() []Command {
	return []Command{
		{Name: "REVOKE.TOKEN", Arity: -2, Flags: Write, Prepare: declareDerived(ops.TokenKey), Run: revokeTokenCmd,
			Syntax: "jti [EXPIRES unix_ms]", Summary: "Revokes a token until a day after it expires."},
		{Name: "REVOKE.SUBJECT", Arity: -2, Flags: Write, Prepare: declareDerived(ops.SubjectKey), Run: revokeSubjectCmd,
			Syntax: "sub [BEFORE unix_ms] [KEEP ms]", Summary: "Revokes a subject's tokens that were issued before now."},
		{Name: "REVOKE.CHECK", Arity: -1, Flags: Overlaps, Prepare: prepareClaims, Run: revokeCheckCmd,
			Syntax: "[ID jti] [SUBJECT sub] [ISSUED unix_ms] [EXPIRES unix_ms]", Summary: "Answers 1 if the token is revoked or has expired."},
	}
}

// declareDerived declares the key that follows from the first argument.
func declareDerived(key func(string) []byte) func(*Call) error {
	return func(c *Call) error {
		c.Declare(key(View(c.Args[1])))
		return nil
	}
}

func revokeTokenCmd(c *Call) error {
	var expires time.Time
	p := c.Parse(2)
	if p.Word("EXPIRES") {
		expires = p.Time("expires")
	}
	if err := p.End(); err != nil {
		return err
	}
	c.OK()
	return ops.RevokeToken(c.Tx, View(c.Args[1]), expires)
}

func revokeSubjectCmd(c *Call) error {
	var cutoff core.Cutoff
	p := c.Parse(2)
	for p.More() {
		switch {
		case p.Option("BEFORE"):
			cutoff.Before = p.Time("before")
		case p.Option("KEEP"):
			cutoff.Keep = p.Millis("keep")
		default:
			p.Fail(ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	c.OK()
	return ops.RevokeSubject(c.Tx, View(c.Args[1]), cutoff)
}

func prepareClaims(c *Call) error {
	var token core.TokenClaims
	p := c.Parse(1)
	for p.More() {
		switch {
		case p.Option("ID"):
			token.ID = string(p.Bytes())
		case p.Option("SUBJECT"):
			token.Subject = string(p.Bytes())
		case p.Option("ISSUED"):
			token.IssuedAt = p.Time("issued")
		case p.Option("EXPIRES"):
			token.Expires = p.Time("expires")
		default:
			p.Fail(ErrSyntax)
		}
	}
	c.State = token
	c.Declare(ops.TokenKey(token.ID))
	c.Declare(ops.SubjectKey(token.Subject))
	return p.End()
}

func revokeCheckCmd(c *Call) error {
	revoked, err := ops.Revoked(c.Tx, c.State.(core.TokenClaims))
	c.Bool(revoked)
	return err
}
