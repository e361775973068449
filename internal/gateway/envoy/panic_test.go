package envoy

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestPanicCostsOneRequest(t *testing.T) {
	var log strings.Builder
	intercept := containPanics(slog.New(slog.NewTextHandler(&log, nil)))
	_, err := intercept(t.Context(), nil, new(grpc.UnaryServerInfo), func(context.Context, any) (any, error) { panic("a fault") })
	if status.Code(err) != codes.Internal || strings.Contains(err.Error(), "a fault") || !strings.Contains(log.String(), "a fault") {
		t.Errorf("the client got %v, and the log %q", err, &log)
	}
}
