package rest

import (
	"context"
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

func (s *session) BeginOperation(ctx context.Context, r oapi.BeginOperationRequestObject) (oapi.BeginOperationResponseObject, error) {
	b := r.Body
	if b.Request != nil {
		claim, err := s.beginRequest(ctx, b)
		return oapi.BeginOperation200JSONResponse(claim), err
	}
	key, err := recordKey(b.Key, b.Tenant, b.Caller)
	if err != nil {
		return nil, err
	}
	claim, err := await(ctx, s, b.WaitMs, func(ctx context.Context) (core.Claim, error) {
		return s.store.Begin(ctx, key, claimRequest(b))
	})
	return oapi.BeginOperation200JSONResponse(showClaim(claim)), err
}

func claimRequest(b *oapi.Begin) core.Request {
	return core.Request{
		Fingerprint: b.Fingerprint, OnUnknown: core.OnUnknown(b.OnUnknown), ClaimID: b.ClaimID, Method: b.Method, Path: b.Path,
		Lock: duration(orZero(b.LockMs)), Retention: duration(orZero(b.RetentionMs)), Wait: duration(b.WaitMs),
	}
}

func (s *session) CompleteOperation(ctx context.Context, r oapi.CompleteOperationRequestObject) (oapi.CompleteOperationResponseObject, error) {
	if r.Body.Request != nil {
		return oapi.CompleteOperation204Response{}, s.completeRequest(ctx, r.Body)
	}
	stored, err := storedResponse(&r.Body.Response)
	if err != nil {
		return nil, err
	}
	return oapi.CompleteOperation204Response{}, s.complete(ctx, r.Body, stored.Append(nil))
}

func (s *session) complete(ctx context.Context, b *oapi.Completion, result []byte) error {
	return onRecord(ctx, completed(b), func(ctx context.Context, key string, token core.Token) error {
		return s.store.Complete(ctx, key, token, result)
	})
}

func completed(b *oapi.Completion) *oapi.OperationRef {
	return &oapi.OperationRef{Key: b.Key, Tenant: b.Tenant, Caller: b.Caller, Token: b.Token}
}

func (s *session) RenewOperation(ctx context.Context, r oapi.RenewOperationRequestObject) (oapi.RenewOperationResponseObject, error) {
	return oapi.RenewOperation204Response{}, onRecord(ctx, r.Body, s.store.Renew)
}

func (s *session) AbortOperation(ctx context.Context, r oapi.AbortOperationRequestObject) (oapi.AbortOperationResponseObject, error) {
	return oapi.AbortOperation204Response{}, onRecord(ctx, r.Body, s.store.Abort)
}

func (s *session) AbandonOperation(ctx context.Context, r oapi.AbandonOperationRequestObject) (oapi.AbandonOperationResponseObject, error) {
	return oapi.AbandonOperation204Response{}, onRecord(ctx, r.Body, s.store.Abandon)
}

func (s *session) SettleOperation(ctx context.Context, r oapi.SettleOperationRequestObject) (oapi.SettleOperationResponseObject, error) {
	b := r.Body
	key, err := recordKey(b.Key, b.Tenant, b.Caller)
	if err != nil {
		return nil, err
	}
	if err := s.settle(ctx, key, b); err != nil {
		return nil, err
	}
	s.audit("settle", key, "namespace", s.grant.Namespace, "attempt_id", b.AttemptID, "freed", b.Response == nil, "completed", b.Completed)
	return oapi.SettleOperation204Response{}, nil
}

func (s *session) settle(ctx context.Context, key string, b *oapi.Settlement) error {
	attempt, err := parseToken(b.AttemptID)
	switch {
	case err != nil:
		return invalidField("attempt_id", "must be the attempt_id of a record")
	case b.Completed && b.Response != nil:
		return invalidField("response", "cannot replace that of a completed record")
	case b.Completed:
		return s.forget(ctx, key, attempt)
	case b.Response == nil:
		return s.store.Free(ctx, key, attempt)
	}
	stored, err := storedResponse(b.Response)
	if err != nil {
		return err
	}
	return s.store.Settle(ctx, key, attempt, stored.Append(nil))
}

func (s *session) forget(ctx context.Context, key string, attempt core.Token) error {
	if s.grant.Role != access.Admin {
		return problem.New(problem.Forbidden, "Freeing a completed record needs the admin role.")
	}
	keys := [][]byte{[]byte(key)}
	return backend.Run(ctx, s.Node.Backend.Namespace(s.grant.Namespace), 0, keys, backend.OpFunc(func(tx backend.Tx) error {
		return ops.Forget(tx, keys[0], attempt)
	}))
}

func onRecord(ctx context.Context, b *oapi.OperationRef, call func(context.Context, string, core.Token) error) error {
	key, err := recordKey(b.Key, b.Tenant, b.Caller)
	if err != nil {
		return err
	}
	return withToken(b.Token, func(token core.Token) error {
		err := call(ctx, key, token)
		// Beside a request, a key is a client's even without a scope. The token fits only one record.
		if key == b.Key && errors.Is(err, core.ErrNotOwner) && format.CheckKey(key) == nil {
			return call(ctx, format.IdempotencyKey("", "", key), token)
		}
		return err
	})
}

// recordKey scopes key as the middleware would, if either scope is present.
func recordKey(key string, tenant, caller *string) (string, error) {
	if tenant == nil && caller == nil {
		return key, nil
	}
	if err := format.CheckKey(key); err != nil {
		return "", invalidField("key", "cannot be a client's Idempotency-Key: "+err.Error())
	}
	return format.IdempotencyKey(orZero(tenant), orZero(caller), key), nil
}

func showClaim(claim core.Claim) oapi.Claim {
	shown := oapi.Claim{State: oapi.ClaimState(claim.State), Token: formatToken(claim.Token), Attempt: claim.Attempt}
	if claim.State != core.Completed {
		return shown
	}
	stored, err := format.ParseResponse(claim.Result)
	if err != nil {
		shown.Result = new(string)
		*shown.Result, shown.Encoding = encodeBytes(claim.Result)
		return shown
	}
	shown.Response = &oapi.Response{Status: stored.Status, Headers: oapi.Headers(stored.Header), Trailers: oapi.Headers(stored.Trailer)}
	shown.Response.Body, shown.Response.Encoding = encodeBytes(stored.Body)
	shown.ResponseTooLarge = stored.TooLarge
	return shown
}

func storedResponse(r *oapi.Response) (format.Response, error) {
	return format.GivenResponse{Status: r.Status, Headers: r.Headers, Trailers: r.Trailers, Body: r.Body, Encoding: string(r.Encoding)}.Stored()
}
