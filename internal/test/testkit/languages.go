package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// TypeScript builds the TypeScript package with its tests, and returns its directory.
func TypeScript(t testing.TB) string {
	t.Helper()
	Need(t, "node")
	Need(t, "npm")
	dir, err := buildTypeScript()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// Several test packages use the build, and only the first has much to do.
var buildTypeScript = sync.OnceValues(func() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "clients", "typescript")
	if err := os.MkdirAll(filepath.Join(dir, "dist"), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "dist", "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	steps := [][]string{{"run", "build"}}
	if _, err := os.Stat(filepath.Join(dir, "node_modules", "express")); err != nil {
		steps = [][]string{{"ci", "--ignore-scripts", "--no-audit", "--no-fund"}, steps[0]}
	}
	for _, args := range steps {
		cmd := exec.Command("npm", args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("npm %q: %w\n%s", args, err, out)
		}
	}
	return dir, nil
})

// Starlette returns a command for a Python that has Starlette and uvicorn, which runs
// in examples/python. Without one the test is skipped, or fails if the CI variable is set.
func Starlette(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Need(t, starlettePython()), args...)
	cmd.Dir = filepath.Join(Must(moduleRoot()), "examples", "python")
	cmd.Env = append(os.Environ(), "PYTHONPATH="+cmd.Dir, "PYTHONDONTWRITEBYTECODE=1")
	return cmd
}

// Debian's packages are for its own Python, which need not be the first on the path.
var starlettePython = sync.OnceValue(func() string {
	const check = `from importlib.util import find_spec; assert find_spec("starlette") and find_spec("uvicorn")`
	for _, python := range []string{"/usr/bin/python3", "python3"} {
		if exec.Command(python, "-c", check).Run() == nil {
			return python
		}
	}
	return "python3 with starlette and uvicorn"
})
