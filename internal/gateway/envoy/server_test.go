package envoy_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
	"github.com/penstock-gateway/penstock/internal/test/envoytest"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const durable = "policies: {api: {limits: [{name: rate, limit: 5, period: 1m, durable: true}]}}\ntenants: {bad: {blocked: true}}"

func TestAccessKeys(t *testing.T) {
	file := policies + "access_keys:\n"
	for _, key := range []string{"role: gateway", "role: gateway, namespace: other", "role: read", "role: app"} {
		name := fmt.Sprint("KEY", strings.Count(file, "secret_env"))
		t.Setenv(name, "the-secret-of-"+name)
		file += fmt.Sprintf("  - {name: %s, secret_env: %s, %s}\n", name, name, key)
	}
	r := newRig(t, file)
	try := func(header, value string, code codes.Code, left uint32) {
		t.Helper()
		ctx := metadata.AppendToOutgoingContext(t.Context(), header, value)
		response, err := envoytest.Call(ctx, r.conn, "", ask("policy=api tenant=a"))
		if status.Code(err) != code || err == nil && response.GetStatuses()[0].GetLimitRemaining() != left {
			t.Errorf("%s: got %v and error %v, want %v with %d left", value, response, err, code, left)
		}
	}
	try("other", "none", codes.Unauthenticated, 0)
	try("penstock-key", "wrong", codes.Unauthenticated, 0)
	try("penstock-key", "the-secret-of-KEY2", codes.PermissionDenied, 0)
	try("penstock-key", "the-secret-of-KEY0", codes.OK, 4)
	try("penstock-key", "the-secret-of-KEY1", codes.OK, 4)
	try("authorization", "bearer the-secret-of-KEY3", codes.OK, 3)
	r.expectHealth("ratelimit", healthv1.HealthCheckResponse_SERVING)

	t.Setenv("KEY0", "another-secret-altogether")
	r.configure(file)
	try("penstock-key", "the-secret-of-KEY0", codes.Unauthenticated, 0)
}

func (r *rig) expectHealth(service string, want healthv1.HealthCheckResponse_ServingStatus) {
	r.t.Helper()
	response, err := healthv1.NewHealthClient(r.conn).Check(r.t.Context(), &healthv1.HealthCheckRequest{Service: service})
	if response.GetStatus() != want {
		r.t.Errorf("the health of %q is %v, want %v; error %v", service, response, want, err)
	}
}

func TestLimitsHoldWhileTheDiskIsBroken(t *testing.T) {
	disk := simdisk.New()
	r := newRig(t, durable, func(c *node.Config) { c.Disk = disk })
	r.expect(ask("policy=api tenant=a"), "OK: ok 4/5")
	r.expectHealth("envoy.service.ratelimit.v3.RateLimitService", healthv1.HealthCheckResponse_SERVING)
	r.expectHealth("other", healthv1.HealthCheckResponse_UNKNOWN)

	disk.SetHook(func(op, _ string) error {
		if op == "Sync" {
			return errors.New("input/output error")
		}
		return nil
	})
	r.expect(ask("policy=api tenant=a cost=3"), "OK: ok 1/5")
	r.expect(ask("policy=api tenant=b", "policy=api tenant=a cost=2"), "OVER_LIMIT: ok 4/5, over 1/5")
	r.expect(ask("policy=api tenant=b"), "OK: ok 4/5") // the refusal cost it nothing
	r.expect(ask("policy=api tenant=b cost=9 charge=after"), "OK: ok -")
	r.expect(ask("policy=api tenant=b"), "OVER_LIMIT: over 0/5")
	r.expect(ask("policy=api tenant=bad"), "OVER_LIMIT: over -")
	r.expectHealth("", healthv1.HealthCheckResponse_NOT_SERVING)
}

func TestAnOutageCountsTowardsQuotas(t *testing.T) {
	t.Parallel()
	relay := testkit.NewRelay(t, testkit.StartValkey(t).Addr)
	r := newRig(t, "policies: {api: {limits: [{name: quota, limit: 5, period: 720h}]}}", func(c *node.Config) {
		c.Clock, c.Connect = nil, valkeystore.At("valkey://"+relay.Addr+"?timeout=30s")
	})
	r.expect(ask("policy=api tenant=a"), "OK: ok 4/5")
	store := testkit.Must(engine.Open("", node.Use(r.node)))
	used := func() (int64, error) {
		usage, err := store.Usage(t.Context(), core.Subject{Policy: "api", Tenant: "a"})
		if err != nil {
			return 0, err
		}
		return usage.Limits[0].Used, nil
	}
	relay.Cut()
	testkit.Eventually(t, "the node to miss Valkey", func() bool { _, err := used(); return err != nil })
	r.expect(ask("policy=api tenant=a cost=3"), "OK: ok 1/5")
	relay.Restore()
	testkit.Eventually(t, "the report", func() bool { n, _ := used(); return n == 4 })
}

func TestAnOutageIsNotCalledALowBalance(t *testing.T) {
	disk := simdisk.New()
	r := newRig(t, "policies: {api: {limits: [{name: credit, algorithm: balance}]}}", func(c *node.Config) { c.Disk = disk })
	disk.SetHook(func(string, string) error { return errors.New("input/output error") })
	response := testkit.Must(r.server.ShouldRateLimit(t.Context(), ask("policy=api tenant=a cost=1 charge=after", "policy=api tenant=b")))
	if response.GetOverallCode() != rls.RateLimitResponse_OVER_LIMIT || !strings.Contains(string(response.GetRawBody()), "store-unavailable") {
		t.Errorf("got %v", response)
	}
}

func TestAStoreThatHangsIsGivenUpOnBeforeEnvoyGivesUp(t *testing.T) {
	disk := simdisk.New()
	r := newRig(t, durable, func(c *node.Config) { c.Disk = disk })
	r.expect(ask("policy=api tenant=a cost=4"), "OK: ok 1/5")
	disk.SetHook(func(op, _ string) error {
		if op == "Sync" {
			<-t.Context().Done()
		}
		return nil
	})
	response, err := r.server.ShouldRateLimit(impatient{t.Context()}, ask("policy=api tenant=b", "policy=api tenant=a charge=after"))
	if response.GetOverallCode() != rls.RateLimitResponse_OK || response.GetStatuses()[0].GetLimitRemaining() != 4 {
		t.Errorf("got %v and error %v", response, err)
	}
}

// An impatient context has Envoy's default timeout, but outlasts it on a slow machine.
type impatient struct{ context.Context }

func (impatient) Deadline() (time.Time, bool) { return time.Now().Add(20 * time.Millisecond), true }

func TestAFullStoreGoesOnCounting(t *testing.T) {
	r := newRig(t, policies, func(c *node.Config) { c.MaxMemory = 16 << 10 })
	for round := range 2 { // the second fills the room for those that come back
		for i := range 100 {
			r.expect(ask(fmt.Sprint("policy=api tenant=", i)), fmt.Sprintf("OK: ok %d/5", 4-round))
		}
	}
	r.expect(ask("policy=api tenant=0"), "OK: ok 2/5")
	r.expect(ask("policy=api tenant=new", "policy=api tenant=0 cost=3"), "OVER_LIMIT: ok 5/5, over 2/5")
	r.expect(ask("policy=api tenant=new"), "OK: ok 4/5")
}

func TestShutdown(t *testing.T) {
	for name, patient := range map[string]bool{"lets a request finish": true, "gives up at its deadline": false} {
		t.Run(name, func(t *testing.T) {
			disk := simdisk.New()
			r := newRig(t, durable, func(c *node.Config) { c.Disk = disk })
			r.expect(ask("policy=api tenant=a"), "OK: ok 4/5")
			syncing, reached := context.WithCancel(t.Context())
			held, resume := context.WithCancel(t.Context())
			disk.SetHook(func(op, _ string) error {
				if op == "Sync" {
					reached()
					<-held.Done()
				}
				return nil
			})

			var wg sync.WaitGroup
			var callErr, stopErr error
			wg.Go(func() { _, callErr = envoytest.Call(t.Context(), r.conn, "", ask("policy=api tenant=a")) })
			<-syncing.Done()
			deadline, expire := context.WithCancel(t.Context())
			wg.Go(func() { stopErr = r.server.Shutdown(deadline) })
			r.conn.WaitForStateChange(t.Context(), connectivity.Ready)
			if patient {
				resume()
			} else {
				expire()
			}
			wg.Wait()
			resume()
			expire()
			if (callErr == nil) != patient || (stopErr == nil) != patient {
				t.Errorf("the request got %v, and Shutdown %v", callErr, stopErr)
			}
		})
	}
}

func TestServeCommand(t *testing.T) {
	ca := testkit.NewCA(t)
	cert, key := ca.Issue("penstock")
	file := testkit.WriteFile(t, "ratelimit.yaml", rules)
	server := testkit.Serve(t, "--config", file, "--grpc", testkit.FreeAddr(t), "--tls-cert", cert, "--tls-key", key)
	current := func(descriptor string) *rls.RateLimitResponse_DescriptorStatus {
		conn := envoytest.Dial(t, server.GRPC, ca.ClientConfig())
		return testkit.Must(envoytest.Call(t.Context(), conn, "", ask(descriptor))).GetStatuses()[0]
	}
	if _, err := envoytest.Call(t.Context(), envoytest.Dial(t, server.GRPC, nil), "", ask("path=/b")); err == nil {
		t.Error("a request without TLS was answered")
	}
	current("path=/b")

	if err := os.WriteFile(file, []byte(strings.Replace(rules, "unit: 10}", "unit: 15}", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	server.WaitLog("config reloaded")
	if s := current("path=/b"); s.GetLimitRemaining() != 13 {
		t.Errorf("after a reload: %v", s)
	}
	server.Stop()
	server.Restart()
	if s := current("path=/b"); s.GetLimitRemaining() != 12 {
		t.Errorf("after a restart: %v", s)
	}
}
