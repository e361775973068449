package rest

import (
	"context"
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

func (s *session) AcquireLease(ctx context.Context, r oapi.AcquireLeaseRequestObject) (oapi.AcquireLeaseResponseObject, error) {
	b := r.Body
	token, err := await(ctx, s, b.WaitMs, func(ctx context.Context) (core.Token, error) {
		return s.store.Acquire(ctx, b.Key, core.Lease{TTL: duration(b.TTLMs), Holders: orZero(b.Holders), Wait: duration(b.WaitMs)})
	})
	if errors.Is(err, core.ErrHeld) {
		return oapi.AcquireLease200JSONResponse{}, nil
	}
	return oapi.AcquireLease200JSONResponse{Acquired: true, Token: int64(token)}, err
}

func (s *session) RenewLease(ctx context.Context, r oapi.RenewLeaseRequestObject) (oapi.RenewLeaseResponseObject, error) {
	b := r.Body
	return oapi.RenewLease204Response{}, s.store.RenewLease(ctx, b.Key, core.Token(b.Token), duration(b.TTLMs))
}

func (s *session) ReleaseLease(ctx context.Context, r oapi.ReleaseLeaseRequestObject) (oapi.ReleaseLeaseResponseObject, error) {
	return oapi.ReleaseLease204Response{}, s.store.ReleaseLease(ctx, r.Body.Key, core.Token(r.Body.Token))
}
