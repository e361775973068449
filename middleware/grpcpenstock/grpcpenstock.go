// Package grpcpenstock mounts Penstock's limits and idempotency in a gRPC server.
//
//	grpc.NewServer(
//		grpc.ChainUnaryInterceptor(auth, grpcpenstock.UnaryLimit(store, "api"), grpcpenstock.UnaryIdempotency(store)),
//		grpc.ChainStreamInterceptor(streamAuth, grpcpenstock.StreamLimit(store, "api")),
//	)
//
// The middleware sees each call as a POST to its full method name, with the
// metadata as headers and the message as the body. So the key is the metadata
// idempotency-key, and authentication names the tenant and caller with
// [middleware.WithIdentity].
package grpcpenstock

import (
	"context"
	"net/http"

	"google.golang.org/grpc"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
	"github.com/penstock-gateway/penstock/middleware/internal/adapter"
)

// UnaryLimit is [middleware.Limit] for unary calls. A refusal is RESOURCE_EXHAUSTED with RetryInfo.
func UnaryLimit(store core.Limiter, policy string) grpc.UnaryServerInterceptor {
	return Unary(middleware.Limit(store, policy))
}

// StreamLimit is [UnaryLimit] for streams. A stream is charged once, and holds
// its permit until it ends.
func StreamLimit(store core.Limiter, policy string) grpc.StreamServerInterceptor {
	return Stream(middleware.Limit(store, policy))
}

// UnaryIdempotency is [middleware.Idempotency] for unary calls. A retry gets the first
// call's message or status, and its metadata. The handler of a call with a key runs on
// when the client cancels or its deadline passes, so that a retry finds the answer.
func UnaryIdempotency(store core.Replays) grpc.UnaryServerInterceptor {
	return Unary(middleware.Idempotency(store))
}

// Message returns the request message of the unary call that an option such as
// Cost is called for. For a stream it is nil.
func Message(r *http.Request) any {
	if call := adapter.Of[any](r); call != nil {
		return call.Context
	}
	return nil
}

// Unary mounts Penstock's middleware other than the cache, such as [middleware.LimitWith].
func Unary(m func(http.Handler) http.Handler) grpc.UnaryServerInterceptor {
	mounted := adapter.Mount[any](m)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		var own *result
		call := &adapter.Call[any]{Context: req, Next: func(w http.ResponseWriter, r *http.Request) {
			own = runUnary(ctx, w, r, req, handler)
		}}
		r := newRequest(hideClientDeadline(ctx), info.FullMethod)
		setBody(r, req)
		w := &response{header: http.Header{}}
		mounted.ServeHTTP(w, call.Request(r))
		return w.conclude(ctx, own)
	}
}

// runUnary calls the handler, and writes as much of its result as the middleware needs.
func runUnary(client context.Context, w http.ResponseWriter, r *http.Request, req any, handler grpc.UnaryHandler) *result {
	ctx, res := r.Context(), new(result)
	if middleware.IdempotencyKey(ctx) == middleware.IdempotencyKey(client) { // this middleware has no claim
		if deadline, ok := client.Deadline(); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline)
			defer cancel()
		}
		res.message, res.err = handler(ctx, req)
		res.writeStatus(w)
		return res
	}
	sent := &sentMetadata{ServerTransportStream: grpc.ServerTransportStreamFromContext(ctx)}
	res.message, res.err = handler(grpc.NewContextWithServerTransportStream(ctx, sent), req)
	sent.addTo(w.Header())
	res.write(ctx, w)
	return res
}

// Stream is [Unary] for streams, which are never replayed.
func Stream(m func(http.Handler) http.Handler) grpc.StreamServerInterceptor {
	mounted := adapter.Mount[any](m)
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		var own *result
		call := &adapter.Call[any]{Next: func(w http.ResponseWriter, r *http.Request) {
			own = &result{err: handler(service, streamWithContext{stream, r.Context()})}
			own.writeStatus(w)
		}}
		r := newRequest(stream.Context(), info.FullMethod)
		r.Header.Del("Idempotency-Key")
		w := &response{header: http.Header{}}
		mounted.ServeHTTP(w, call.Request(r))
		_, err := w.conclude(stream.Context(), own)
		return err
	}
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }
