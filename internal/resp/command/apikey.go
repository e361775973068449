package command

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/keycache"
	"github.com/penstock-gateway/penstock/internal/service/apikey"
)

func apiKeyCommands() []Command {
	const steps = NoTx | NoMulti | NoScript
	return []Command{
		{Name: "APIKEY.VERIFY", Arity: 2, Flags: Write | Overlaps, Prepare: declareAPIKey, Run: apiKeyVerifyCmd,
			Syntax: "sha256", Summary: "Answers the customer's key whose secret has this digest, or null."},
		{Name: "APIKEY.VERSION", Arity: 1, Flags: steps, Run: apiKeyVersionCmd,
			Summary: "Answers a number that changes whenever a key is revoked or rotated."},
		{Name: "APIKEY.CREATE", Arity: -3, Flags: Write | steps, Run: apiKeyCreateCmd,
			Syntax:  "tenant name [CALLER caller] [SCOPE scope]... [EXPIRES unix_ms] [SHA256 hex [PREFIX text]]",
			Summary: "Creates or imports a key, and answers it with its secret."},
		{Name: "APIKEY.LIST", Arity: -3, Flags: steps, Run: apiKeyListCmd,
			Syntax: "tenant most [AFTER next]", Summary: "Answers where the next page starts, and some of a tenant's keys."},
		{Name: "APIKEY.ROTATE", Arity: 4, Flags: Write | steps, Run: apiKeyRotateCmd,
			Syntax: "tenant id keep_ms", Summary: "Answers a key that replaces this one, or null. The old one works for keep_ms."},
		{Name: "APIKEY.REVOKE", Arity: 3, Flags: Write | steps, Run: apiKeyRevokeCmd,
			Syntax: "tenant id", Summary: "Deletes a key, and answers 1 if there was one."},
	}
}

func (c *Call) apiKeys() apikey.Store { return apikey.Store{Space: c.Space(), DB: c.DB} }

func declareAPIKey(c *Call) error {
	if len(c.Args[1]) == 2*sha256.Size {
		var digest keycache.Digest
		if _, err := hex.Decode(digest[:], c.Args[1]); err == nil {
			c.Declare(apikey.RecordKey(digest))
			return nil
		}
	}
	return Error("ERR sha256 must be 64 hex digits")
}

func apiKeyVerifyCmd(c *Call) error { return c.apiKey(apikey.Verify(c.Tx, c.Keys()[0])) }

func apiKeyVersionCmd(c *Call) error {
	version, err := c.apiKeys().Version(c.Context())
	c.Int(version)
	return err
}

func apiKeyCreateCmd(c *Call) error {
	key := core.NewAPIKey{Tenant: string(c.Args[1]), Name: string(c.Args[2])}
	p := c.Parse(3)
	for p.More() {
		switch {
		case p.Option("CALLER"):
			key.Caller = string(p.Bytes())
		case p.Word("SCOPE"):
			key.Scopes = append(key.Scopes, string(p.Bytes()))
		case p.Option("EXPIRES"):
			key.Expires = p.Time("expires")
		case p.Option("SHA256"):
			key.SHA256 = string(p.Bytes())
		case p.Option("PREFIX"):
			key.Prefix = string(p.Bytes())
		default:
			p.Fail(ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	return c.apiKey(c.apiKeys().Create(c.Context(), key))
}

func apiKeyListCmd(c *Call) error {
	p := c.Parse(2)
	most, after := p.Between("most", 1, math.MaxInt32), ""
	if p.Word("AFTER") {
		after = string(p.Bytes())
	}
	if err := p.End(); err != nil {
		return err
	}
	keys, next, err := c.apiKeys().List(c.Context(), string(c.Args[1]), after, int(most))
	c.Array(2)
	c.Text(next)
	c.Array(len(keys))
	for i := range keys {
		c.writeAPIKey(&keys[i])
	}
	return err
}

func apiKeyRotateCmd(c *Call) error {
	p := c.Parse(3)
	keep := p.Span("keep_ms")
	if err := p.End(); err != nil {
		return err
	}
	return c.apiKey(c.apiKeys().Rotate(c.Context(), string(c.Args[1]), string(c.Args[2]), keep))
}

func apiKeyRevokeCmd(c *Call) error {
	err := c.apiKeys().Revoke(c.Context(), string(c.Args[1]), string(c.Args[2]))
	if c.Bool(err == nil); errors.Is(err, core.ErrUnknownAPIKey) {
		return nil
	}
	return err
}

// apiKey answers a key, or null for an unknown one.
func (c *Call) apiKey(key core.APIKey, err error) error {
	switch {
	case errors.Is(err, core.ErrUnknownAPIKey):
		c.NullArray()
		return nil
	case errors.Is(err, core.ErrAPIKeyExists):
		return Error("EXISTS the namespace already has an API key with this secret")
	}
	c.writeAPIKey(&key)
	return err
}

func (c *Call) writeAPIKey(k *core.APIKey) {
	texts := [...]string{k.ID, k.Tenant, k.Caller, k.Name, strings.Join(k.Scopes, " "), k.Prefix, k.Secret}
	times := [...]time.Time{k.Created, k.Expires, k.LastUsed}
	c.Array(len(texts) + len(times))
	for _, text := range texts {
		c.Text(text)
	}
	for _, t := range times {
		c.Int(max(t.UnixMilli(), 0))
	}
}
