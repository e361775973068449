package typescript_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestClientAgainstAServer(t *testing.T) {
	run := func(program string, args ...string) {
		t.Helper()
		if out, err := exec.Command(testkit.Need(t, program), args...).CombinedOutput(); err != nil {
			t.Fatalf("%s %q: %v\n%s", program, args, err, out)
		}
	}
	// Go caches a passing test until a file that it opened changes.
	for _, file := range append(testkit.Must(filepath.Glob("[st]*/*.ts")), testkit.Must(filepath.Glob("src/*/*.ts"))...) {
		if _, err := os.Stat(file); err != nil {
			t.Fatal(err)
		}
	}
	testkit.TypeScript(t)

	t.Setenv("PENSTOCK_KEY", "a-secret-for-this-test")
	config := testkit.WriteFile(t, "penstock.yaml", "access_keys: [{name: test, role: admin, secret_file: "+
		testkit.WriteFile(t, "secret", os.Getenv("PENSTOCK_KEY"))+"}]")
	t.Setenv("PENSTOCK_URL", testkit.Serve(t, "--memory", "--config", config).URL)

	valkey := testkit.StartValkey(t)
	t.Setenv("PENSTOCK_LOST_URL", testkit.Serve(t, "--backend", valkey.URL, "--config", config).URL)
	t.Setenv("PENSTOCK_STOPPED_URL", "http://"+testkit.FreeAddr(t))
	valkey.Kill()
	run("node", "--test", "dist/test/client.test.js", "dist/test/express.test.js")
}
