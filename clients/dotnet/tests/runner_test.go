package tests

import (
	"crypto/rand"
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var only = flag.String("only", "", "run only the C# tests whose name has this `text`, such as Limit/")

const policies = `
policies:
  api:
    limits:
      - {name: hourly, algorithm: fixed_window, limit: 3, period: 1h}
    plans: {free: {hourly: 0}, top: {hourly: unlimited}}
  billed: {meter: true, limits: [{name: tokens, unit: tokens, limit: 1000, period: month}]}
  prepaid:
    limits: [{name: credit, algorithm: balance}]
tenants:
  excluded: {plan: free}
  boundless: {plan: top}
  banned: {blocked: true}
  staff: {exempt: true}
`

// TestCSharp runs the tests in Penstock.Tests, and reports each as a subtest.
func TestCSharp(t *testing.T) {
	t.Parallel()
	build(t)
	config := testkit.WriteFile(t, "penstock.yaml", policies)
	open := testkit.Serve(t, "--memory", "--config", config)

	ca, secret := testkit.NewCA(t), rand.Text()
	cert, key := ca.Issue("penstock")
	keys := fmt.Sprintf("access_keys: [{name: shop, role: app, secret_file: %q}]", testkit.WriteFile(t, "secret", secret))
	secure := testkit.Serve(t, "--memory", "--tls-cert", cert, "--tls-key", key, "--config", testkit.WriteFile(t, "penstock.yaml", keys))

	valkey := testkit.StartValkey(t) // which a test shuts down
	node := testkit.Serve(t, "--backend", valkey.URL+"?timeout=30s")

	checkout, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	cmd := dotnet(testProgram, "test", *only)
	cmd.Env = append(cmd.Env, "PENSTOCK_TEST_ROOT="+checkout, "PENSTOCK_TEST_SERVER="+open.RESP, "PENSTOCK_TEST_REST="+open.URL,
		"PENSTOCK_TEST_NODE="+node.RESP, "PENSTOCK_TEST_VALKEY="+valkey.Addr, "PENSTOCK_TEST_POSTGRES="+testkit.StartPostgres(t).Addr,
		"PENSTOCK_BINARY="+testkit.Binary(t), "PENSTOCK_TEST_CONFIG="+config,
		"PENSTOCK_TEST_SMALL_SERVER="+testkit.Serve(t, "--memory", "--max-memory", "2MiB").RESP,
		"PENSTOCK_TEST_SECURE_SERVER="+secure.RESP, "PENSTOCK_TEST_CA="+ca.File, "PENSTOCK_TEST_KEY="+secret)
	runner := testkit.Start(t, cmd)
	// The time limit is for each test, since on a loaded machine they may need more together.
	for output := ""; !strings.Contains(output, `"msg":"done"`); output = runner.Output() {
		testkit.Eventually(t, "a C# test to end", func() bool { return len(runner.Output()) > len(output) })
	}
	if code := runner.Wait(); code != 0 {
		t.Errorf("the runner ended with %d", code)
	}
	for _, result := range runner.Logs("test") {
		t.Run(fmt.Sprint(result["name"]), func(t *testing.T) {
			t.Logf("took %.2fs", result["took"])
			if result["failure"] != nil {
				t.Error(result["failure"])
			}
		})
	}
}
