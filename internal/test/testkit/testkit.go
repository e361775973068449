// Package testkit runs real programs for end-to-end tests: the penstock binary,
// outside programs, and a TCP relay that a test can cut. Everything listens on
// loopback and ends with the test that started it.
package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// Timeout bounds every wait. It is long because tests share a loaded machine,
// and a passing test never uses it up.
const Timeout = 60 * time.Second

// Need returns the path of an outside program. Without it the test is skipped,
// or fails if the CI variable is set.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("CI must install %s: %v", program, err)
	}
	if err != nil {
		t.Skipf("%s is not installed", program)
	}
	return path
}

// Binary returns the path of the penstock program: the one that
// PENSTOCK_TEST_BINARY names, or else one built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("PENSTOCK_TEST_BINARY"); path != "" {
		return path
	}
	return Program(t, "./cmd/penstock")
}

// Program builds a main package, given relative to the module's root, and
// returns the path of the program.
func Program(t testing.TB, pkg string) string {
	t.Helper()
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(pkg) }))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var builds sync.Map // by package, so that a test binary builds each once

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/penstock-gateway/penstock").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// build gives all test packages one target, so only the first has to link it.
func build(pkg string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "test")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", dir+string(filepath.Separator), ".")
	cmd.Dir = filepath.Join(root, pkg) // which may be in a nested module
	if os.Getenv("CI") != "" {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // as CI's earlier steps, whose build cache then serves
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return exec.LookPath(filepath.Join(dir, filepath.Base(pkg)))
}

// Eventually waits until done reports true. It is for what another process does
// in its own time, such as reloading a file.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// FreeAddr returns a loopback address for a program that restarts, or cannot listen on port 0.
// The port lies below those that the system hands out, and a UDP socket of the
// same number keeps other tests off it until this one ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	var err error
	for range 100 {
		addr := fmt.Sprint("127.0.0.1:", 11000+rand.IntN(20000)) // browsers refuse some lower ones
		var reserved net.PacketConn
		if reserved, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		t.Cleanup(func() { reserved.Close() })
		var listener net.Listener
		if listener, err = net.Listen("tcp", addr); err == nil {
			listener.Close()
			// A process that another test is starting holds a copy of the socket for a moment.
			Eventually(t, "the port to be closed", func() bool {
				conn, err := net.Dial("tcp", addr)
				return err != nil || conn.Close() != nil
			})
			return addr
		}
	}
	t.Fatalf("found no free port: %v", err)
	return ""
}

// WriteFile writes a file in a new temporary directory and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

const anyPort = "127.0.0.1:0"
