package envoy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestSecretsAreNotShown(t *testing.T) {
	for _, c := range []struct{ file, descriptor, value, shown string }{
		{rules, "user=", "Bearer s3cret", "user="},
		{rules, "user=", "s3cret", "user="},
		{"{domain: d, descriptors: [{key: remote_address, rate_limit: {unit: day, requests_per_unit: 1}}]}", "remote_address=", "192.0.2.1", "192.0.2.1"},
		{policies, "policy=login caller=", "Bearer s3cret", ""},
		{policies, "policy=login caller=", "eyJhbGc.s3cret.sig", ""},
		{policies, "policy=login caller=", strings.Repeat("s3cret", 100), ""},
		{policies, "policy=login hashed_caller=", "s3cret", ""},
		{policies, "policy=login hashed_tenant=", "s3cret", ""},
	} {
		r, request := newRig(t, c.file), ask(c.descriptor)
		entries := request.GetDescriptors()[0].GetEntries()
		entries[len(entries)-1].Value = c.value
		for range 3 {
			testkit.Must(r.server.ShouldRateLimit(t.Context(), request))
		}
		refusals := r.node.Usage.Refusals(backend.DefaultNamespace)
		if text := fmt.Sprint(refusals); len(refusals) == 0 || strings.Contains(text, "s3cret") || !strings.Contains(text, c.shown) {
			t.Errorf("%s%s is shown as %s", c.descriptor, c.value, text)
		}
	}
}

func TestACounterUnderAPlainNameMovesWithItsUsage(t *testing.T) {
	perUser := []core.Limit{{Name: "per_user", Limit: 2, Period: time.Minute, Per: core.PerCaller}}
	for _, c := range []struct {
		file, descriptor string
		plain            core.Subject
		want             string
	}{
		{rules, "user=a/b", core.Subject{Policy: "envoy:d", Limits: perUser, Caller: "user=a%2Fb"}, "OK: ok 0/2"},
		{policies, "policy=api hashed_tenant=key", core.Subject{Policy: "api", Tenant: "key"}, "OK: ok 3/5"},
	} {
		r := newRig(t, c.file)
		store := testkit.Must(engine.Open("", node.Use(r.node)))
		whole := testkit.Must(store.Check(t.Context(), c.plain, core.Charge{})).Remaining
		r.expect(ask(c.descriptor), c.want)
		if left := testkit.Must(store.Check(t.Context(), c.plain, core.Charge{})).Remaining; left != whole {
			t.Errorf("%s: the plain name still has a counter", c.descriptor)
		}
	}
}
