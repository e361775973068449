package admin

import (
	"context"
	"errors"
	"net/http"
	"strings"
)

// apiKeysOf returns the target for a tenant's keys, which unlike the catalog belong to a namespace.
func (s *Session) apiKeysOf(tenant, rest string) string {
	return with(path("/v1/admin/tenants/%s/api-keys", tenant)+rest, "namespace", s.Namespace)
}

// APIKeys prints a tenant's keys.
func (s *Session) APIKeys(ctx context.Context, tenant string) error {
	return s.list(ctx, s.apiKeysOf(tenant, ""), table{"keys", "id name prefix caller scopes expires last_used", "No API keys."})
}

// CreateAPIKey creates or imports a key. The members are those of the route.
func (s *Session) CreateAPIKey(ctx context.Context, tenant, name string, members Members) error {
	members["name"] = name
	return s.newAPIKey(ctx, s.apiKeysOf(tenant, ""), members)
}

// RotateAPIKey replaces a key. The members are those of the route.
func (s *Session) RotateAPIKey(ctx context.Context, tenant, id string, members Members) error {
	return s.newAPIKey(ctx, s.apiKeysOf(tenant, path("/%s/rotate", id)), members)
}

func (s *Session) newAPIKey(ctx context.Context, target string, members Members) error {
	reply, err := s.call(ctx, http.MethodPost, target, members)
	if err != nil {
		return err
	}
	return s.printObject(reply)
}

// RevokeAPIKey deletes a key.
func (s *Session) RevokeAPIKey(ctx context.Context, tenant, id string) error {
	return s.change(ctx, http.MethodDelete, s.apiKeysOf(tenant, path("/%s", id)), nil, "Revoked the key.")
}

// VerifyAPIKey prints whose key is on standard input, and fails if it is nobody's.
func (s *Session) VerifyAPIKey(ctx context.Context) error {
	secret, err := s.read("-")
	if err != nil {
		return err
	}
	reply, err := s.call(ctx, http.MethodPost, "/v1/api-keys/verify", object{"secret": strings.TrimSpace(string(secret))})
	if err != nil {
		return err
	} else if reply["valid"] != true {
		return errors.New("the API key is wrong, revoked or expired")
	}
	return s.printObject(reply)
}
