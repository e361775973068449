package envoy

import (
	"context"
	"log/slog"
	"runtime/debug"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// containPanics makes a panic cost one request. gRPC would let it end the process.
func containPanics(logger *slog.Logger) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				logger.Error("panic while serving a gRPC request", "method", info.FullMethod, "panic", cause, "stack", string(debug.Stack()))
				err = status.Error(codes.Internal, "internal error; see the server's log")
			}
		}()
		return next(ctx, request)
	}
}
