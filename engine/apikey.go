package engine

import (
	"context"
	"crypto/sha256"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/keycache"
	"github.com/penstock-gateway/penstock/internal/service/apikey"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

var _ core.APIKeys = (*Engine)(nil)

func (e *Engine) apiKeys() apikey.Store { return apikey.Store{Space: e.space} }

// keyCache returns nil where the keys are in this process.
func (e *Engine) keyCache() *keycache.Cache {
	if _, remote := e.space.(backend.Remote); !remote {
		return nil
	}
	cache, ok := e.keyCaches.Load(e.namespace)
	if !ok {
		keys := e.apiKeys()
		cache, _ = e.keyCaches.LoadOrStore(e.namespace, keycache.New(keycache.Source{Verify: keys.Verify, Version: keys.Version}))
	}
	return cache.(*keycache.Cache)
}

func (e *Engine) forgetKeys() {
	if cache := e.keyCache(); cache != nil {
		cache.Forget()
	}
}

// VerifyAPIKey implements [core.APIKeyVerifier].
func (e *Engine) VerifyAPIKey(ctx context.Context, secret string) (core.APIKey, error) {
	digest := sha256.Sum256([]byte(secret))
	if cache := e.keyCache(); cache != nil {
		return cache.Verify(ctx, digest)
	}
	return e.apiKeys().Verify(ctx, digest)
}

// CreateAPIKey implements [core.APIKeys].
func (e *Engine) CreateAPIKey(ctx context.Context, key core.NewAPIKey) (core.APIKey, error) {
	return e.apiKeys().Create(ctx, key)
}

// ListAPIKeys implements [core.APIKeys].
func (e *Engine) ListAPIKeys(ctx context.Context, tenant, after string, most int) (keys []core.APIKey, next string, err error) {
	return e.apiKeys().List(ctx, tenant, after, most)
}

// RotateAPIKey implements [core.APIKeys].
func (e *Engine) RotateAPIKey(ctx context.Context, tenant, id string, keep time.Duration) (core.APIKey, error) {
	defer e.forgetKeys()
	return e.apiKeys().Rotate(ctx, tenant, id, keep)
}

// RevokeAPIKey implements [core.APIKeys].
func (e *Engine) RevokeAPIKey(ctx context.Context, tenant, id string) error {
	defer e.forgetKeys()
	return e.apiKeys().Revoke(ctx, tenant, id)
}
