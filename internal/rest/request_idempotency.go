package rest

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/keyed"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

// maxUnzipped bounds what a replay is decompressed to. A larger one stays gzip.
const maxUnzipped = 4 * core.MaxResultSize

// beginRequest claims the key of a client's request as the middleware does.
func (s *session) beginRequest(ctx context.Context, b *oapi.Begin) (oapi.Claim, error) {
	c, err := readRequest(b.Request)
	if err != nil {
		return oapi.Claim{}, err
	}
	key, place, err := b.Key, "the request", format.CheckKey(b.Key)
	if key == "" {
		place = "the Idempotency-Key header"
		key, err = format.ParseKey(c.Header["Idempotency-Key"])
	}
	if err != nil {
		return oapi.Claim{State: oapi.ClaimStateInvalid, Response: c.refuse(keyed.BadKey(place, err))}, nil
	}
	key = format.IdempotencyKey(orZero(b.Tenant), orZero(b.Caller), key)

	req := claimRequest(b)
	req.Method, req.Path, req.Peek = c.Method, format.Target(c.Request), b.Peek
	req.Fingerprint = format.Fingerprint(req.Method, req.Path, c.Header.Get("Content-Type"), c.body)
	c.body, b.Request = nil, nil // a duplicate that waits holds no body
	usual := cmp.Or(req.Retention, core.DefaultRetention)
	req.Lock, req.Retention = cmp.Or(req.Lock, min(core.DefaultLock, usual)), keyed.Retention(usual, c.preset["Ratelimit"])
	if orZero(b.Caller) == "" {
		req.Credential = c.credentials.Digest(c.Request)
	}
	claim, err := await(ctx, s, b.WaitMs, func(ctx context.Context) (core.Claim, error) {
		return keyed.Begin(ctx, s.store, key, &req, func() string { return c.credentials.DigestV1(c.Request) }, func(token core.Token) {
			_ = s.store.Abort(context.WithoutCancel(ctx), key, token) // or else the lock lapses
		})
	})
	if err != nil {
		return oapi.Claim{}, err
	}

	shown := oapi.Claim{State: oapi.ClaimState(claim.State)}
	switch {
	case claim.State == core.Acquired:
		shown = showClaim(claim)
		shown.Key, shown.LockMs, shown.AcceptEncoding = key, timing.Millis(req.Lock), keyed.Coding(c.Header)
	case claim.State == core.Completed:
		shown.Response = c.replay(claim.Result)
	case !b.Peek, claim.State == core.Pending, claim.State == core.Unknown:
		shown.Response = c.refuse(keyed.Refusal(claim.State))
	}
	return shown, nil
}

// replay returns the answer for a retry. Its headers are those to set over the preset ones.
func (c *clientRequest) replay(result []byte) *oapi.Response {
	stored, p := keyed.Open(result)
	if p != nil {
		return c.refuse(p)
	}
	header, coding := c.preset.Clone(), stored.Header["Content-Encoding"]
	plain := keyed.Replay(header, stored.Header, c.Header, func() io.Reader { return bytes.NewReader(stored.Body) })
	body, err := io.ReadAll(io.LimitReader(plain, maxUnzipped+1))
	if err != nil || len(body) > maxUnzipped {
		body, header["Content-Encoding"] = stored.Body, coding
	}
	maps.DeleteFunc(header, func(name string, values []string) bool { return slices.Equal(values, c.preset[name]) })
	shown := c.answer(stored.Status, header, body)
	shown.Trailers = c.show(stored.Trailer)
	return shown
}

// completeRequest ends a claim as the middleware would after this answer.
func (s *session) completeRequest(ctx context.Context, b *oapi.Completion) error {
	c, err := readRequest(b.Request)
	if err != nil {
		return err
	}
	sent, err := c.headerOf("response.headers", b.Response.Headers)
	if err != nil {
		return err
	}
	given := b.Response
	given.Headers = oapi.Headers(format.OwnHeaders(c.preset, sent))
	stored, err := storedResponse(&given)
	if err != nil {
		return err
	}
	end := keyed.Judge(stored.Status, sent, core.OnUnknown(b.OnUnknown), keyed.Final)
	declared, _ := strconv.Atoi(sent.Get("Content-Length"))
	cutShort := len(stored.Body) < declared && format.BodyAllowed(stored.Status) && !b.ResponseTooLarge
	// An error handler cannot know that nothing took effect.
	unsure := b.Failed && (end != keyed.Save || stored.Status/100 != 4)
	switch {
	case end == keyed.Abandon, cutShort, unsure:
		return onRecord(ctx, completed(b), s.store.Abandon)
	case end == keyed.Release:
		return onRecord(ctx, completed(b), s.store.Abort)
	}
	format.MarkEchoes(stored.Header, c.Header)
	result := stored.Append(nil)
	if b.ResponseTooLarge || len(result) > core.MaxResultSize {
		stored.TooLarge = true
		result = stored.Append(nil)
	}
	return s.complete(ctx, b, result)
}
