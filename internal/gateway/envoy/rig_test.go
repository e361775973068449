package envoy_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/envoy"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/envoytest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A rig is a server on a socket, with a clock that stands still.
type rig struct {
	t       *testing.T
	node    *node.Node
	server  *envoy.Server
	conn    *grpc.ClientConn
	elapsed atomic.Int64
}

func newRig(t *testing.T, file string, options ...func(*node.Config)) *rig {
	r := &rig{t: t}
	start := time.Date(2030, time.January, 15, 18, 0, 0, 0, time.UTC)
	cfg := node.Config{
		Logger: slog.New(slog.DiscardHandler),
		Clock:  func() time.Time { return start.Add(time.Duration(r.elapsed.Load())) },
	}
	for _, option := range options {
		option(&cfg)
	}
	r.node = testkit.Must(node.Open(cfg))
	r.server = envoy.NewServer(r.node)
	r.configure(file)
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = r.server.Serve(listener) }()
	t.Cleanup(func() {
		_ = r.server.Shutdown(context.Background())
		r.node.Close()
	})
	r.conn = envoytest.Dial(t, listener.Addr().String(), nil)
	return r
}

func (r *rig) configure(file string) {
	r.t.Helper()
	cfg := testkit.Must(config.Load(testkit.WriteFile(r.t, "config.yaml", file)))
	if err := r.node.Catalog.SetStatic(cfg.Catalog()); err != nil {
		r.t.Fatal(err)
	}
	r.server.Configure(cfg.Envoy)
}

func (r *rig) advance(d time.Duration) { r.elapsed.Add(int64(d)) }

// ask builds a request in the domain "d".
func ask(descriptors ...string) *rls.RateLimitRequest { return envoytest.Request("d", descriptors...) }

// hits gives the first descriptor a hits_addend of its own.
func hits(n int64, request *rls.RateLimitRequest) *rls.RateLimitRequest {
	request.Descriptors[0].HitsAddend, request.Descriptors[0].IsNegativeHits = wrapperspb.UInt64(uint64(max(n, -n))), n < 0
	return request
}

// expect compares a summary such as "OVER_LIMIT: over 0/2, ok 4/5, ok -", which
// gives for each descriptor what is left of what limit.
func (r *rig) expect(request *rls.RateLimitRequest, want string) *rls.RateLimitResponse {
	r.t.Helper()
	response, err := envoytest.Call(r.t.Context(), r.conn, "", request)
	if err = cmp.Or(err, response.ValidateAll()); err != nil {
		r.t.Fatalf("%v: %v", request, err)
	}
	var parts []string
	for _, s := range response.GetStatuses() {
		code, left := "ok", "-"
		if s.GetCode() != rls.RateLimitResponse_OK {
			code = "over"
		}
		if s.GetCurrentLimit() != nil || s.GetLimitRemaining() != 0 {
			left = fmt.Sprintf("%d/%d", s.GetLimitRemaining(), s.GetCurrentLimit().GetRequestsPerUnit())
		}
		parts = append(parts, code+" "+left)
	}
	if got := response.GetOverallCode().String() + ": " + strings.Join(parts, ", "); got != want {
		r.t.Errorf("%v\n got %s\nwant %s", request, got, want)
	}
	return response
}

func (r *rig) expectError(request *rls.RateLimitRequest, code codes.Code, cause string) {
	r.t.Helper()
	response, err := envoytest.Call(r.t.Context(), r.conn, "", request)
	if status.Code(err) != code || !strings.Contains(err.Error(), cause) {
		r.t.Errorf("got %v and error %v, want %v with %q", response, err, code, cause)
	}
}

func (r *rig) expectHeaders(response *rls.RateLimitResponse, want ...string) {
	r.t.Helper()
	var got []string
	for _, h := range response.GetResponseHeadersToAdd() {
		got = append(got, h.GetKey()+": "+h.GetValue())
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		r.t.Errorf("got the headers\n%s\nwant\n%s", got, want)
	}
}
