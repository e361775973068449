package rest

import (
	"cmp"
	"context"
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

func (s *session) CreateAPIKey(ctx context.Context, r oapi.CreateAPIKeyRequestObject) (oapi.CreateAPIKeyResponseObject, error) {
	b := r.Body
	key, err := s.store.CreateAPIKey(ctx, core.NewAPIKey{
		Tenant: r.Tenant, Name: b.Name, Caller: b.Caller, Scopes: b.Scopes, Expires: b.Expires, SHA256: orZero(b.Sha256), Prefix: b.Prefix,
	})
	if err != nil {
		return nil, err
	}
	s.auditOperator("create API key", key.ID, "tenant", key.Tenant)
	return oapi.CreateAPIKey201JSONResponse(showAPIKey(key)), nil
}

func (s *session) ListAPIKeys(ctx context.Context, r oapi.ListAPIKeysRequestObject) (oapi.ListAPIKeysResponseObject, error) {
	const defaultSize = 100
	page, err := pageOf(r.Params.After, r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	keys, next, err := s.store.ListAPIKeys(ctx, r.Tenant, page.After, cmp.Or(page.Size, defaultSize))
	return oapi.ListAPIKeys200JSONResponse{Keys: mapped(keys, showAPIKey), Next: next}, err
}

func (s *session) RotateAPIKey(ctx context.Context, r oapi.RotateAPIKeyRequestObject) (oapi.RotateAPIKeyResponseObject, error) {
	key, err := s.store.RotateAPIKey(ctx, r.Tenant, r.ID, duration(*r.Body.KeepMs))
	if err != nil {
		return nil, err
	}
	s.auditOperator("rotate API key", r.ID, "tenant", r.Tenant, "successor", key.ID)
	return oapi.RotateAPIKey201JSONResponse(showAPIKey(key)), nil
}

func (s *session) RevokeAPIKey(ctx context.Context, r oapi.RevokeAPIKeyRequestObject) (oapi.RevokeAPIKeyResponseObject, error) {
	if err := s.store.RevokeAPIKey(ctx, r.Tenant, r.ID); err != nil {
		return nil, err
	}
	s.auditOperator("revoke API key", r.ID, "tenant", r.Tenant)
	return oapi.RevokeAPIKey204Response{}, nil
}

func (s *session) VerifyAPIKey(ctx context.Context, r oapi.VerifyAPIKeyRequestObject) (oapi.VerifyAPIKeyResponseObject, error) {
	if err := core.ValidateScopes(r.Body.Scopes); err != nil {
		return nil, err
	}
	switch key, err := s.store.VerifyAPIKey(ctx, r.Body.Secret); {
	case errors.Is(err, core.ErrUnknownAPIKey):
		return oapi.VerifyAPIKey200JSONResponse{}, nil
	case err != nil:
		return nil, err
	default:
		missing := gate.MissingScope(key.Scopes, r.Body.Scopes)
		return oapi.VerifyAPIKey200JSONResponse{
			Valid: missing == "", MissingScope: missing, ID: key.ID, Tenant: key.Tenant, Caller: key.Caller, Scopes: key.Scopes, Expires: key.Expires,
		}, nil
	}
}

func showAPIKey(k core.APIKey) oapi.APIKey {
	return oapi.APIKey{
		ID: k.ID, Tenant: k.Tenant, Caller: k.Caller, Name: k.Name, Scopes: append([]string{}, k.Scopes...), Prefix: k.Prefix, Secret: k.Secret,
		Created: k.Created, Expires: k.Expires, LastUsed: k.LastUsed,
	}
}
