package envoy

import (
	"context"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// health answers the standard Check as /readyz does, and needs no key either.
type health struct {
	grpc_health_v1.UnimplementedHealthServer
	backend backend.Backend
}

func (h health) Check(_ context.Context, request *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	switch request.GetService() {
	case "", rls.RateLimitService_ServiceDesc.ServiceName:
	case "ratelimit": // what the probes of envoyproxy/ratelimit ask for
	default:
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	state := grpc_health_v1.HealthCheckResponse_SERVING
	if h.backend.Health() != nil {
		state = grpc_health_v1.HealthCheckResponse_NOT_SERVING
	}
	return &grpc_health_v1.HealthCheckResponse{Status: state}, nil
}
