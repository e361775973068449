// Package envoytest calls the rate limit service with Envoy's generated client.
package envoytest

import (
	"context"
	"crypto/tls"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

// Dial returns a connection that lasts as long as the test. A nil config means no TLS.
func Dial(t testing.TB, addr string, config *tls.Config) *grpc.ClientConn {
	t.Helper()
	transport := insecure.NewCredentials()
	if config != nil {
		transport = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(transport), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// Request returns a request with descriptors written as "key=value key=value".
func Request(domain string, descriptors ...string) *rls.RateLimitRequest {
	request := &rls.RateLimitRequest{Domain: domain}
	for _, text := range descriptors {
		d := new(common.RateLimitDescriptor)
		for entry := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(entry, "=")
			d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
		}
		request.Descriptors = append(request.Descriptors, d)
	}
	return request
}

// Call sends a request with an access key, which may be empty.
func Call(ctx context.Context, conn *grpc.ClientConn, key string, request *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	if key != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "penstock-key", key)
	}
	return rls.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, request)
}
