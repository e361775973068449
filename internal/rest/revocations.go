package rest

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

func (s *session) RevokeToken(ctx context.Context, r oapi.RevokeTokenRequestObject) (oapi.RevokeTokenResponseObject, error) {
	if err := s.store.RevokeToken(ctx, r.Body.Jti, numericDate(r.Body.Exp)); err != nil {
		return nil, claimError(err)
	}
	s.auditOperator("revoke token", r.Body.Jti)
	return oapi.RevokeToken204Response{}, nil
}

func (s *session) RevokeSubject(ctx context.Context, r oapi.RevokeSubjectRequestObject) (oapi.RevokeSubjectResponseObject, error) {
	cutoff := core.Cutoff{Before: numericDate(r.Body.Before), Keep: duration(orZero(r.Body.KeepMs))}
	if err := s.store.RevokeSubject(ctx, r.Body.Sub, cutoff); err != nil {
		return nil, claimError(err)
	}
	s.auditOperator("revoke subject", r.Body.Sub)
	return oapi.RevokeSubject204Response{}, nil
}

func (s *session) CheckRevocation(ctx context.Context, r oapi.CheckRevocationRequestObject) (oapi.CheckRevocationResponseObject, error) {
	b := r.Body
	revoked, err := s.store.Revoked(ctx, core.TokenClaims{ID: b.Jti, Subject: b.Sub, IssuedAt: numericDate(b.Iat), Expires: numericDate(b.Exp)})
	return oapi.CheckRevocation200JSONResponse{Revoked: revoked}, claimError(err)
}

// numericDate reads a time as a JWT has it.
func numericDate(seconds *int64) time.Time {
	if seconds == nil {
		return time.Time{}
	}
	return time.Unix(*seconds, 0)
}

// claimError calls a wrong field by the name of its claim.
func claimError(err error) error {
	if wrong, ok := errors.AsType[*core.InvalidError](err); ok {
		if claim, ok := map[string]string{"id": "jti", "subject": "sub"}[wrong.Field]; ok {
			return invalidField(claim, wrong.Reason)
		}
	}
	return err
}
