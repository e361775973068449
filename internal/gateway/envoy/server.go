// Package envoy serves Envoy's RateLimitService v3 over gRPC.
//
// A descriptor either names a policy, or is matched against the rules that an
// envoyproxy/ratelimit config file has for its domain. Either way it becomes an
// operation of package policy, and those of one request run as one.
package envoy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Bounds on what a client may send.
const (
	maxMessage     = 256 << 10
	maxMetadata    = 64 << 10
	maxStreams     = 1024 // on one connection
	maxDescriptors = 128
)

// A Server answers rate limit requests and health checks.
type Server struct {
	node       *node.Node
	grpc       *grpc.Server
	config     atomic.Pointer[config.Envoy]
	memories   sync.Map // a *gate.Memory for each namespace
	failureLog rate.Sometimes
}

// NewServer returns a server that spends the counters of n, and has no domains yet.
func NewServer(n *node.Node) *Server {
	s := &Server{node: n, failureLog: rate.Sometimes{Interval: time.Second}, grpc: grpc.NewServer(
		grpc.UnaryInterceptor(containPanics(n.Logger)),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.MaxHeaderListSize(maxMetadata),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.ConnectionTimeout(5*time.Second), // a stop has to wait for handshakes
		// By default gRPC hangs up on a client that pings as often as Envoy may.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 500 * time.Millisecond, PermitWithoutStream: true}),
	)}
	s.Configure(config.Envoy{})
	rls.RegisterRateLimitServiceServer(s.grpc, s)
	grpc_health_v1.RegisterHealthServer(s.grpc, health{backend: n.Backend})
	return s
}

// Configure replaces the domains. Requests under way finish with the old ones.
func (s *Server) Configure(cfg config.Envoy) { s.config.Store(&cfg) }

// Serve accepts connections until Shutdown. The listener brings its own TLS.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// Shutdown tells clients to go elsewhere and lets their requests finish. It
// closes what is left when ctx ends.
func (s *Server) Shutdown(ctx context.Context) error {
	stop := context.AfterFunc(ctx, s.grpc.Stop)
	s.grpc.GracefulStop()
	if !stop() {
		return ctx.Err()
	}
	return nil
}

// ShouldRateLimit implements the service. Whatever keeps it from deciding is an
// error, which leaves the choice to Envoy's failure_mode_deny.
func (s *Server) ShouldRateLimit(ctx context.Context, request *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	defer s.node.Stats.Served(stats.GRPC, s.node.Stats.Uptime())
	grant, err := s.admit(ctx)
	if err != nil {
		s.logFailure(request, err)
		return nil, err
	}
	cfg := s.config.Load()
	b, err := translate(cfg, request)
	if err == nil {
		var outage error
		if outage, err = s.decide(ctx, b, cmp.Or(grant.Namespace, backend.DefaultNamespace)); outage != nil {
			s.logFailure(request, outage)
		}
	}
	if err != nil {
		s.logFailure(request, err)
		return nil, statusOf(err)
	}
	return respond(b, !cfg.OmitHeaders), nil
}

// admit looks the key up for each request, so a revoked one stops at once.
func (s *Server) admit(ctx context.Context) (access.Grant, error) {
	grant, ok := s.node.Catalog.Authenticate(secretOf(ctx))
	switch {
	case !ok:
		return grant, status.Error(codes.Unauthenticated, "send an access key in the metadata penstock-key")
	case !grant.Role.Covers(access.Gateway):
		return grant, status.Error(codes.PermissionDenied, "the access key needs the role gateway, app or admin")
	}
	return grant, nil
}

func secretOf(ctx context.Context) string {
	if values := metadata.ValueFromIncomingContext(ctx, "penstock-key"); len(values) > 0 {
		return values[0]
	}
	for _, value := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		if scheme, secret, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(secret)
		}
	}
	return ""
}

func statusOf(err error) error {
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case errors.Is(err, core.ErrInvalid):
		return status.Error(codes.InvalidArgument, err.Error())
	case errors.Is(err, core.ErrUnknownPolicy):
		return status.Error(codes.NotFound, err.Error())
	// The text of the rest may name files, and is left for the log.
	case problem.IsOutage(err):
		return status.Error(codes.Unavailable, core.ErrUnavailable.Error())
	case errors.Is(err, core.ErrFull):
		return status.Error(codes.ResourceExhausted, core.ErrFull.Error())
	}
	return status.Error(codes.Internal, "penstock: the store failed; see its log")
}

// logFailure logs at most one error a second. Envoy passes requests on after an
// error unless told otherwise, so this may be the only sign of a fault.
func (s *Server) logFailure(request *rls.RateLimitRequest, err error) {
	s.failureLog.Do(func() {
		s.node.Logger.Warn("envoy check failed", slog.String("domain", clip(request.GetDomain())), slog.Any("error", err))
	})
}

// clip shortens a client's text for a message.
func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), core.MaxNameSize)], "")
}
