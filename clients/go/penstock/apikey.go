package penstock

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/keycache"
)

var _ core.APIKeys = (*Client)(nil)

func (c *Client) newKeyCache() *keycache.Cache {
	return keycache.New(keycache.Source{
		Verify: func(ctx context.Context, digest keycache.Digest) (core.APIKey, error) {
			return c.apiKey(ctx, newCommand(repeatable, "APIKEY.VERIFY", hex.EncodeToString(digest[:])))
		},
		Version: func(ctx context.Context) (int64, error) {
			r, err := c.do(ctx, newCommand(repeatable, "APIKEY.VERSION"))
			if err != nil {
				return 0, err
			}
			return r.int()
		},
	})
}

// VerifyAPIKey implements [core.APIKeyVerifier]. Only the secret's digest is
// sent, and a key that is in use costs no round trip.
func (c *Client) VerifyAPIKey(ctx context.Context, secret string) (core.APIKey, error) {
	return c.keys.Verify(ctx, sha256.Sum256([]byte(secret)))
}

// CreateAPIKey implements [core.APIKeys].
func (c *Client) CreateAPIKey(ctx context.Context, key core.NewAPIKey) (core.APIKey, error) {
	if err := key.Validate(); err != nil {
		return core.APIKey{}, err
	}
	cmd := newCommand(onlyOnce, "APIKEY.CREATE", key.Tenant, key.Name).textOption("CALLER", key.Caller).
		timeOption("EXPIRES", key.Expires).textOption("SHA256", key.SHA256).textOption("PREFIX", key.Prefix)
	for _, scope := range key.Scopes {
		cmd.add("SCOPE", scope)
	}
	return c.apiKey(ctx, cmd)
}

// ListAPIKeys implements [core.APIKeys].
func (c *Client) ListAPIKeys(ctx context.Context, tenant, after string, most int) (keys []core.APIKey, next string, err error) {
	r, err := c.do(ctx, newCommand(repeatable, "APIKEY.LIST", tenant).int(int64(most)).textOption("AFTER", after))
	if err != nil {
		return nil, "", err
	}
	f := r.fields()
	next, keys = f.text(), list(&f, readAPIKey)
	return keys, next, f.end()
}

// RotateAPIKey implements [core.APIKeys].
func (c *Client) RotateAPIKey(ctx context.Context, tenant, id string, keep time.Duration) (core.APIKey, error) {
	defer c.keys.Forget()
	return c.apiKey(ctx, newCommand(onlyOnce, "APIKEY.ROTATE", tenant, id).millis("keep", keep))
}

// RevokeAPIKey implements [core.APIKeys].
func (c *Client) RevokeAPIKey(ctx context.Context, tenant, id string) error {
	defer c.keys.Forget()
	cmd := newCommand(repeatable, "APIKEY.REVOKE", tenant, id)
	err := c.confirm(ctx, cmd, core.ErrUnknownAPIKey)
	if cmd.inDoubt && errors.Is(err, core.ErrUnknownAPIKey) {
		return nil // its first run may have done it
	}
	return err
}

// apiKey runs a command that answers a key, or null for an unknown one.
func (c *Client) apiKey(ctx context.Context, cmd *command) (core.APIKey, error) {
	r, err := c.do(ctx, cmd)
	if err != nil {
		return core.APIKey{}, err
	} else if r.isNull() {
		return core.APIKey{}, core.ErrUnknownAPIKey
	}
	f := r.fields()
	key := readAPIKey(&f)
	return key, f.end()
}

func readAPIKey(f *fields) core.APIKey {
	date := func() (t time.Time) {
		if millis := f.int(); millis != 0 {
			t = time.UnixMilli(millis).UTC()
		}
		return t
	}
	return core.APIKey{
		ID: f.text(), Tenant: f.text(), Caller: f.text(), Name: f.text(), Scopes: strings.Fields(f.text()), Prefix: f.text(), Secret: f.text(),
		Created: date(), Expires: date(), LastUsed: date(),
	}
}
