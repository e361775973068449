package envoy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/penstock-gateway/penstock/internal/test/envoytest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const rules = `
domain: d
descriptors:
  - key: user
    rate_limit: {name: per user, unit: minute, requests_per_unit: 2}
    descriptors:
      - {key: path, value: /pay, rate_limit: {unit: DAY, requests_per_unit: 3}}
  - {key: user, value: root, rate_limit: {unlimited: true}}
  - {key: user, value: friend}
  - {key: user, value: spammer, rate_limit: {unit: day, requests_per_unit: 0}}
  - {key: user, value: suspect, shadow_mode: true, rate_limit: {unit: day, requests_per_unit: 0}}
  - {key: path, rate_limit: {unit: hour, requests_per_unit: 10}}
  - {key: path, value: /a/*/edit, rate_limit: {unit: hour, requests_per_unit: 20}}
  - {key: path, value: /a/*, share_threshold: true, rate_limit: {unit: hour, requests_per_unit: 30}}
  - {key: path, value: /a/b, rate_limit: {unit: hour, requests_per_unit: 40}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: second, requests_per_unit: 1}}
  - {key: vip, rate_limit: {unit: minute, requests_per_unit: 100, replaces: [{name: per user}]}}
  - {key: model, quota_mode: true, rate_limit: {unit: year, requests_per_unit: 1}}
`

func TestMatching(t *testing.T) {
	r := newRig(t, rules)
	r.expect(ask("user=ann"), "OK: ok 1/2")
	r.expect(ask("user=bob"), "OK: ok 1/2")
	r.expect(ask("user=ann path=/pay"), "OK: ok 2/3")
	r.expect(ask("user=ann path=/other", "user=ann path=/pay more=1", "other=1", ""), "OK: ok -, ok -, ok -, ok -")
	r.expect(ask("user=root", "user=friend", "user=root path=/pay"), "OK: ok 4294967295/0, ok -, ok -")
	r.expect(ask("path=/b", "path=/a/b"), "OK: ok 9/10, ok 39/40")
	r.expect(ask("path=/a/1/edit", "path=/a/2/edit"), "OK: ok 19/20, ok 19/20")
	r.expect(ask("path=/a/1", "path=/a/edit"), "OK: ok 29/30, ok 28/30")

	long := "user=" + strings.Repeat("x", 5000)
	r.expect(ask(long+"1", long+"2", long+"1"), "OK: ok 1/2, ok 1/2, ok 0/2")
	r.expectError(envoytest.Request("other", "user=ann"), codes.NotFound, `"other"`)
}

func TestWindows(t *testing.T) {
	r := newRig(t, rules)
	r.expectHeaders(r.expect(ask("user=ann", "user=ann path=/pay"), "OK: ok 1/2, ok 2/3"),
		`ratelimit: "per_user";r=1;t=60;a=1;w=60, "user.path";r=2;t=21600;a=2;w=21600`, // a day ends at midnight
		`ratelimit-policy: "per_user";q=2;w=60, "user.path";q=3;w=86400`)
	r.expect(ask("user=ann"), "OK: ok 0/2")
	r.expect(ask("user=ann"), "OVER_LIMIT: over 0/2")

	r.configure(strings.Replace(rules, "requests_per_unit: 2}", "requests_per_unit: 3}", 1))
	r.expect(ask("user=ann"), "OK: ok 0/3")
	r.advance(time.Minute)
	r.expect(ask("user=ann"), "OK: ok 2/3")
}

func TestHeadersNameEachLimitOnce(t *testing.T) {
	response := newRig(t, rules).expect(ask("path=/a/b", "path=/b"), "OK: ok 39/40, ok 9/10")
	for _, h := range response.GetResponseHeadersToAdd() {
		if v := h.GetValue(); strings.Count(v, `"path"`) != 1 || !strings.Contains(v, ";r=9;") && !strings.Contains(v, ";q=10;") {
			t.Errorf("%s: %s", h.GetKey(), v)
		}
	}
}

func TestModes(t *testing.T) {
	r := newRig(t, rules)
	r.expect(ask("user=spammer", "path=/b"), "OVER_LIMIT: over 0/0, ok 10/10")
	for range 3 {
		r.expect(ask("trial=1", "user=suspect"), "OK: ok 0/1, ok 0/0")
	}
	r.expect(ask("user=ann", "vip=ann"), "OK: ok -, ok 99/100")
	r.expect(ask("user=ann"), "OK: ok 1/2")

	r.expect(ask("model=large"), "OK: ok 0/1")
	r.expect(ask("model=large", "model=small"), "OK: over 0/1, ok 0/1")
	r.expect(ask("model=large", "model=small", "user=ann"), "OVER_LIMIT: over 0/1, over 0/1, ok 1/2")
}

func TestReportedHitsCountEvenPastTheLimit(t *testing.T) {
	r := newRig(t, rules)
	r.expect(hits(7, ask("path=/b")), "OK: ok 3/10")
	r.expect(hits(0, ask("path=/b")), "OK: ok 3/10")
	r.expect(hits(7, ask("path=/b")), "OVER_LIMIT: over 0/10")
	r.expect(hits(0, ask("path=/b")), "OVER_LIMIT: over 0/10")
	r.expect(hits(-6, ask("path=/b")), "OK: ok 2/10")
	r.expect(hits(1000, ask("path=/c")), "OVER_LIMIT: over 0/10")
	r.expect(hits(0, ask("path=/c")), "OVER_LIMIT: over 0/10")
}

func TestHitsOfTheWholeRequestCountPastTheLimitToo(t *testing.T) {
	r := newRig(t, rules)
	report := ask("path=/b")
	report.HitsAddend = 6
	r.expect(report, "OK: ok 4/10")
	r.expect(report, "OVER_LIMIT: over 0/10")
	r.expect(ask("path=/b"), "OVER_LIMIT: over 0/10")
}

func TestCalendarMonths(t *testing.T) {
	file := testkit.WriteFile(t, "d.yaml", "{domain: d, descriptors: [{key: user, rate_limit: {unit: MONTH, requests_per_unit: 1}}]}")
	for calendar, left := range map[bool]time.Duration{false: 30 * 24 * time.Hour, true: (16*24 + 6) * time.Hour} {
		r := newRig(t, fmt.Sprintf("envoy: {ratelimit_files: %q, calendar_months: %t}", file, calendar))
		r.expect(ask("user=ann"), "OK: ok 0/1")
		r.advance(left - time.Second)
		r.expect(ask("user=ann"), "OVER_LIMIT: over 0/1")
		r.advance(time.Second)
		r.expect(ask("user=ann"), "OK: ok 0/1")
	}
}

func TestOverrideFromEnvoy(t *testing.T) {
	r := newRig(t, rules)
	with := func(unit typev3.RateLimitUnit, times uint32) *rls.RateLimitRequest {
		request := ask("other=1")
		request.Descriptors[0].Limit = &common.RateLimitDescriptor_RateLimitOverride{
			RequestsPerUnit: 1, Unit: unit, UnitMultiplier: wrapperspb.UInt32(times),
		}
		return request
	}
	r.expect(with(typev3.RateLimitUnit_SECOND, 30), "OK: ok 0/1")
	r.advance(29 * time.Second)
	r.expect(with(typev3.RateLimitUnit_SECOND, 30), "OVER_LIMIT: over 0/1")
	r.advance(time.Second)
	r.expect(with(typev3.RateLimitUnit_SECOND, 30), "OK: ok 0/1")
	r.expectError(with(typev3.RateLimitUnit_UNKNOWN, 1), codes.InvalidArgument, "known unit")
	r.expectError(with(typev3.RateLimitUnit_YEAR, 1<<31), codes.InvalidArgument, "100 years")
}
