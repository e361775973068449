package stock

import (
	"os"
	"os/exec"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const secret = "stock-clients-secret"

// check runs a program in dir against a new server that asks for an access key.
func check(t *testing.T, dir, program string, args ...string) {
	config := testkit.WriteFile(t, "penstock.yaml",
		"access_keys: [{name: stock, secret_env: STOCK_SECRET, role: app, namespace: stock, scripts: true}]\n")
	t.Setenv("STOCK_SECRET", secret)
	t.Setenv("REDIS_URL", "redis://:"+secret+"@"+testkit.Serve(t, "--config", config).RESP+"/1")
	run(t, dir, program, args...)
}

func run(t *testing.T, dir, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

// needLibrary returns an interpreter that can run probe, or skips as Need does.
func needLibrary(t *testing.T, interpreter, pkg string, probe ...string) string {
	path := testkit.Need(t, interpreter)
	if exec.Command(path, probe...).Run() != nil {
		if os.Getenv("CI") != "" {
			t.Fatal("install the Debian package", pkg)
		}
		t.Skip("needs the Debian package", pkg)
	}
	return path
}

func TestNode(t *testing.T) {
	node := testkit.Need(t, "node")
	if _, err := os.Stat("node/node_modules"); err != nil {
		run(t, "node", testkit.Need(t, "npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	}
	check(t, "node", node, "--test", "--test-timeout=120000", "clients.test.mjs")
}

func TestPython(t *testing.T) {
	check(t, ".", needLibrary(t, "/usr/bin/python3", "python3-redis", "-c", "import redis"), "-B", "check.py")
}

func TestRuby(t *testing.T) {
	check(t, ".", needLibrary(t, "ruby", "ruby-redis", "-rredis", "-e", ""), "check.rb")
}
