// Package python_test runs the example against a server.
package python_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestShop(t *testing.T) {
	script, err := os.Open("shop.py")
	if err != nil {
		t.Fatal(err)
	}
	defer script.Close()
	// -I and -S leave only the standard library.
	cmd := exec.Command(testkit.Need(t, "python3"), "-I", "-S", "-")
	cmd.Stdin, cmd.Env = script, append(os.Environ(), "PENSTOCK_URL="+testkit.Serve(t, "--memory").URL, "no_proxy=*")
	const want = "8 logins: 3 allowed\n8 tries to pay: 1 charge, 1 receipt\n8 readers: 1 load, 8 served\n"
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
		t.Errorf("%v\n%s", err, out)
	}
}
