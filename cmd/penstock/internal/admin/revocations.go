package admin

import (
	"context"
	"net/http"
)

// RevokeToken refuses the token with this ID. The members are those of the route.
func (s *Session) RevokeToken(ctx context.Context, id string, members Members) error {
	members["jti"] = id
	return s.change(ctx, http.MethodPost, "/v1/revocations/token", members, "Revoked the token.")
}

// RevokeSubject refuses the tokens that a subject has been issued so far.
func (s *Session) RevokeSubject(ctx context.Context, subject string, members Members) error {
	members["sub"] = subject
	return s.change(ctx, http.MethodPost, "/v1/revocations/subject", members, "Revoked the subject's tokens.")
}

// Revoked prints whether a token with these claims is refused.
func (s *Session) Revoked(ctx context.Context, claims Members) error {
	reply, err := s.call(ctx, http.MethodPost, "/v1/revocations/check", claims)
	if err != nil {
		return err
	}
	return s.printObject(reply)
}
