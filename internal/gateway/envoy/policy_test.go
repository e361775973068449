package envoy_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/envoytest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const policies = `
policies:
  api:
    limits: [{name: rate, limit: 5, period: 1m}]
    plans: {pro: {rate: 50}}
  login: {limits: [{name: tries, limit: 1, period: 90s, per: caller}]}
  llm: {limits: [{name: calls, limit: 1000, period: 1h}, {name: tokens, unit: tokens, limit: 100, period: 1h}]}
  slots: {limits: [{name: slots, algorithm: concurrency, limit: 1}]}
  trial: {dry_run: true, limits: [{name: rate, limit: 1, period: 1m}]}
  large: {limits: [{name: monthly, limit: 1e12, period: month}]}
tenants:
  big: {plan: pro}
  bad: {blocked: true}
  own: {exempt: true}
`

func TestSubjects(t *testing.T) {
	r := newRig(t, policies)
	r.expect(ask("policy=api tenant=a"), "OK: ok 4/5")
	r.expect(ask("remote_address=192.0.2.1 tenant=a policy=api"), "OK: ok 3/5")
	r.expect(ask("policy=api tenant=big"), "OK: ok 49/50")
	r.expect(ask("policy=api tenant=own"), "OK: ok 4294967295/0")
	r.expect(ask("policy=api remote_address=2001:db8::1"), "OK: ok 4/5")
	r.expect(ask("policy=api remote_address=2001:db8::2"), "OK: ok 3/5")
	r.expect(ask("policy=login tenant=a caller=ann"), "OK: ok 0/1")
	r.expect(ask("policy=login tenant=a caller=bob"), "OK: ok 0/1")
	for range 2 {
		r.expect(ask("policy=trial tenant=a", "policy=slots tenant=a"), "OK: ok 0/1, ok 0/1")
	}
}

func TestCosts(t *testing.T) {
	r := newRig(t, policies)
	five := func(descriptor string) *rls.RateLimitRequest {
		request := ask("policy=api tenant=big " + descriptor)
		request.HitsAddend = 5
		return request
	}
	r.expect(five(""), "OK: ok 45/50")
	r.expect(five("cost=3"), "OK: ok 42/50")
	r.expect(hits(2, five("cost=3")), "OK: ok 40/50")
	r.expect(hits(0, five("")), "OK: ok 40/50")
	r.expect(hits(-4, five("")), "OK: ok 44/50")
	r.expect(hits(45, five("")), "OVER_LIMIT: over 44/50")
	never := r.expect(five("cost=18446744073709551615"), "OVER_LIMIT: over 44/50")
	r.expectHeaders(never, "content-type: application/problem+json", `ratelimit: "rate";r=44;t=60;a=44;w=60`, `ratelimit-policy: "rate";q=50;w=60`)
	r.expect(five("cost=44"), "OK: ok 0/50")
	r.expect(hits(0, five("")), "OVER_LIMIT: over 0/50")
}

func TestMeteringAfterTheResponse(t *testing.T) {
	r := newRig(t, policies)
	const tokens = "policy=llm tenant=a unit=tokens"
	r.expect(hits(0, ask(tokens)), "OK: ok 100/100")
	r.expect(hits(70, ask(tokens+" charge=after")), "OK: ok 30/100")
	r.expect(hits(0, ask(tokens)), "OK: ok 30/100")
	r.expect(hits(70, ask(tokens+" charge=after")), "OK: ok 0/100")
	r.expectHeaders(r.expect(hits(0, ask(tokens)), "OVER_LIMIT: over 0/100"),
		"content-type: application/problem+json",
		`ratelimit: "calls";r=998;t=3600;a=998;w=3600, "tokens";r=0;t=3600;a=0;w=3600`,
		`ratelimit-policy: "calls";q=1000;w=3600, "tokens";q=100;qu="tokens";w=3600`,
		"retry-after: 3600")
}

func TestARefusalCostsNoDescriptorAnything(t *testing.T) {
	r := newRig(t, policies)
	both := ask("policy=api tenant=a", "policy=login tenant=a caller=ann")
	r.expect(both, "OK: ok 4/5, ok 0/1")
	r.expect(both, "OVER_LIMIT: ok 4/5, over 0/1")
	r.expect(ask("policy=api tenant=a cost=3", "policy=api tenant=a cost=3"), "OVER_LIMIT: ok 4/5, over 4/5")
	r.expectError(ask("policy=api tenant=a", "policy=nope"), codes.NotFound, "nope")
	r.expect(ask("policy=api tenant=a cost=2", "policy=api tenant=a cost=2"), "OK: ok 2/5, ok 0/5")

	var allowed, refused int64
	for _, m := range testkit.Must(r.node.Usage.History(t.Context(), backend.DefaultNamespace, "api", "a", time.Time{}, time.Time{})).Minutes {
		allowed, refused = allowed+m.Allowed, refused+m.Refused
	}
	if allowed != 3 || refused != 1 {
		t.Errorf("the history has %d allowed and %d refused, want 3 and 1", allowed, refused)
	}
}

// Refusals by one descriptor must not hold the other's allowance even for a moment.
func TestRacingRefusalsTakeNothing(t *testing.T) {
	r := newRig(t, policies)
	var wg sync.WaitGroup
	var allowed atomic.Int64
	for i := range 200 {
		wg.Go(func() {
			descriptors := []string{"policy=api tenant=big", fmt.Sprintf("policy=login caller=%d", i%50)}
			if i%3 == 0 {
				slices.Reverse(descriptors)
			}
			if testkit.Must(envoytest.Call(t.Context(), r.conn, "", ask(descriptors...))).GetOverallCode() == rls.RateLimitResponse_OK {
				allowed.Add(1)
			}
		})
	}
	wg.Wait()
	if allowed.Load() != 50 {
		t.Errorf("%d requests were allowed, want one for each of 50 callers", allowed.Load())
	}
}

func TestWhatTheClientIsTold(t *testing.T) {
	r := newRig(t, policies)
	request := ask("policy=large tenant=a", "policy=login tenant=a caller=ann")
	response := r.expect(request, "OK: ok 4294967295/4294967295, ok 0/1")
	if l := response.GetStatuses()[0].GetCurrentLimit(); l.GetUnit() != rls.RateLimitResponse_RateLimit_MONTH || len(response.GetRawBody()) > 0 {
		t.Errorf("got %v", response)
	}

	r.advance(10500 * time.Millisecond)
	response = r.expect(ask("policy=api tenant=a", "policy=login tenant=a caller=ann"), "OVER_LIMIT: ok 5/5, over 0/1")
	r.expectHeaders(response, "content-type: application/problem+json",
		`ratelimit: "rate";r=5;t=0;a=5;w=0, "tries";r=0;t=80;a=0;w=80`, `ratelimit-policy: "rate";q=5;w=60, "tries";q=1;w=90`, "retry-after: 80")
	s := response.GetStatuses()[1]
	if l := s.GetCurrentLimit(); l.GetName() != "tries" || l.GetUnit() != rls.RateLimitResponse_RateLimit_SECOND ||
		l.GetUnitMultiplier().GetValue() != 90 || s.GetDurationUntilReset().AsDuration() != 80*time.Second {
		t.Errorf("got %v", s)
	}
	if body := string(response.GetRawBody()); !strings.Contains(body, `"violated-policies":["tries"]`) {
		t.Errorf("got the body %s", body)
	}

	response = r.expect(ask("policy=api tenant=bad"), "OVER_LIMIT: over -")
	r.expectHeaders(response, "content-type: application/problem+json")
	if body := string(response.GetRawBody()); !strings.Contains(body, "tenant-blocked") || !strings.Contains(body, `"status":429`) {
		t.Errorf("got the body %s", body)
	}

	r.configure(policies + "envoy: {omit_headers: true}")
	response = r.expect(ask("policy=login tenant=a caller=ann"), "OVER_LIMIT: over 0/1")
	if r.expectHeaders(response); response.GetRawBody() != nil {
		t.Error("there is a body")
	}
}

func TestBadRequests(t *testing.T) {
	r := newRig(t, policies)
	override := ask("policy=api tenant=a")
	override.Descriptors[0].Limit = new(common.RateLimitDescriptor_RateLimitOverride)
	for cause, request := range map[string]*rls.RateLimitRequest{
		"domain is required":   envoytest.Request("", "policy=api"),
		"descriptors must":     ask(),
		"1 to 128":             ask(slices.Repeat([]string{"policy=api tenant=a"}, 129)...),
		`"tennant" is none of`: ask("policy=api tennant=a"),
		"tenant is repeated":   ask("policy=api tenant=a tenant=b"),
		"cost must be a whole": ask("policy=api tenant=a cost=-1"),
		"charge must be":       ask("policy=api tenant=a charge=later"),
		"once each":            ask("policy=api tenant=a hashed_tenant=b"),
		"cannot override":      override,
	} {
		r.expectError(request, codes.InvalidArgument, cause)
	}
	r.expectError(ask("tenant=a"), codes.NotFound, "no ratelimit file has the domain")
	r.expectError(ask("policy=api tenant="+strings.Repeat("a", 300<<10)), codes.ResourceExhausted, "larger than max")
	r.expect(ask("policy=api tenant=a"), "OK: ok 4/5")
}
