package policy_test

import (
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestKeys(t *testing.T) {
	limits := []core.Limit{hourly("t", 9, ""), hourly("c", 9, core.PerCaller), hourly("a", 9, core.PerAll)}
	for _, tc := range []struct {
		subject core.Subject
		want    []string
	}{
		{
			core.Subject{Policy: "api", Tenant: "a}:b", Caller: "@é", Address: "::1"},
			[]string{"quota:{a%7D%3Ab}:api:t", "quota:{a%7D%3Ab}:api:c:%40%C3%A9", "quota:{*api}:api:a", "quota:{a%7D%3Ab}:api:#check:%40%C3%A9:x%25"},
		},
		{
			core.Subject{Policy: "api", Caller: "ann", Address: "::1"},
			[]string{"quota:{@%3A%3A%2F64}:api:t", "quota:{~ann}:api:c:ann", "quota:{*api}:api:a", "quota:{~ann}:api:#check:ann:x%25"},
		},
		{
			core.Subject{Policy: "/a", Limits: limits, Tenant: "*", Address: "10.0.0.1"},
			[]string{"limit:{%2A}:%2Fa:t", "limit:{%2A}:%2Fa:c:@10.0.0.1", "limit:{*%2Fa}:%2Fa:a", "limit:{%2A}:%2Fa:#check::x%25"},
		},
	} {
		r := newRig(t, limits...)
		r.expect(tc.subject, core.Charge{ID: "x%"}, core.Allowed, 8)
		for i := range tc.want {
			tc.want[i] = "penstock:" + tc.want[i]
		}
		if diff := testkit.Diff(slices.Sorted(slices.Values(tc.want)), slices.Sorted(maps.Keys(r.stored()))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestStoredForm(t *testing.T) {
	const day, hour = 86_400_000, 3_600_000
	r := newRig(t,
		core.Limit{Name: "fixed", Limit: 9, Period: 48 * time.Hour},
		core.Limit{Name: "sliding", Algorithm: core.SlidingWindow, Limit: 9, Period: 24 * time.Hour},
		core.Limit{Name: "bucket", Algorithm: core.TokenBucket, Limit: 1, Period: 96 * time.Hour, Burst: 9},
		core.Limit{Name: "calendar", Limit: 9, Calendar: core.Day},
		core.Limit{Name: "flight", Algorithm: core.Concurrency, Limit: 9, Period: 48 * time.Hour},
	)
	first := int64(r.expect(acme, cost(2), core.Allowed, 7).Permit)
	r.advance(24 * time.Hour)
	second := int64(r.expect(acme, core.Charge{Cost: 3, ID: "x"}, core.Allowed, 4).Permit)

	form := func(kind byte, fields ...int64) string {
		data := []byte{kind}
		for _, n := range fields {
			data = binary.AppendVarint(data, n)
		}
		return string(data)
	}
	start := epoch.UnixMilli()
	midnight := start + 12*hour
	const prefix = "penstock:quota:{acme}:api:"
	want := map[string]string{
		prefix + "fixed":     form(1, start, 2*day, 5),
		prefix + "sliding":   form(2, start+day, day, 3, 2),
		prefix + "bucket":    form(3, start+day, 4*day, 5, day),
		prefix + "calendar":  form(4, midnight, day, 3, midnight+day+60_000, midnight-day, day, 2, midnight+60_000),
		prefix + "flight":    form(5, first, start+2*day, second-first, day),
		prefix + "#check::x": form(6, second),
	}
	if diff := testkit.Diff(want, r.stored()); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyDurableChargesWaitForTheDisk(t *testing.T) {
	billed := core.Limit{Name: "billed", Limit: 9, Period: time.Hour, Unit: "tokens", Durable: true}
	r := openRig(t, node.Config{Dir: t.TempDir()}, hourly("rate", 9, ""), billed)
	for tokens, wantWait := range []bool{false, true} {
		op := policy.Op{Request: policy.Request{Subject: acme, Charge: core.Charge{Units: map[string]int64{"tokens": int64(tokens)}}}}
		r.must(r.node.Policies.Prepare(&op))
		receipt, err := r.node.Backend.Namespace(backend.DefaultNamespace).Update(t.Context(), 0, op.Keys(), &op)
		if err != nil || (receipt.Position != 0) != wantWait {
			t.Errorf("%d tokens: receipt %+v, error %v", tokens, receipt, err)
		}
	}
}

func TestAFullStoreChargesAllOrNone(t *testing.T) {
	user := hourly("user", 9, core.PerCaller)
	user.Durable = true // or it would be counted outside the store
	r := openRig(t, node.Config{MaxMemory: 1 << 20}, hourly("tenant", core.MaxCount, ""), user)
	var admitted int64
	for ; admitted < 1<<20; admitted++ {
		if err := r.checkErr(as("acme", strconv.FormatInt(admitted, 10)), one); err != nil {
			r.fails(err, core.ErrFull)
			break
		}
	}
	r.used(as("acme", strconv.FormatInt(admitted, 10)), admitted, 0)
	r.expect(as("acme", "0"), one, core.Allowed, 7)
	r.must(r.Reset(t.Context(), as("acme", "0")))
}

func TestCheckKey(t *testing.T) {
	r := newRig(t, hourly("unused", 1, ""))
	check := func(l core.Limit, cost int64, want core.Decision) {
		t.Helper()
		got, err := r.CheckKey(t.Context(), "k", l, cost)
		if diff := testkit.Diff(want, got); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	}
	check(core.Limit{Limit: 3, Period: time.Second}, 0, core.Decision{Outcome: core.Allowed, Remaining: 2, Reset: time.Second})
	check(core.Limit{Limit: 3, Period: time.Hour}, 3, core.Decision{Outcome: core.Refused, Remaining: 2, RetryAfter: time.Second, Reset: time.Second})

	bucket := core.Limit{Algorithm: core.TokenBucket, Limit: 1, Period: time.Second, Burst: 5}
	for _, l := range []core.Limit{
		bucket,
		{Limit: 3},
		{Limit: 1, Period: time.Second},
		{Limit: 3, Calendar: core.Day},
		{Limit: 3, Algorithm: core.Concurrency},
		{Limit: 3, Period: time.Second, DryRun: true},
	} {
		_, err := r.CheckKey(t.Context(), "k", l, 2)
		r.fails(err, core.ErrInvalid)
	}
	r.advance(time.Second)
	check(bucket, 5, core.Decision{Outcome: core.Allowed, Reset: 5 * time.Second})
}
