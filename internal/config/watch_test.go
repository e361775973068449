package config

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// watched is a program whose config file names one tenant.
type watched struct {
	*Watcher
	t *testing.T

	mu      sync.Mutex
	current *Config
	log     bytes.Buffer
}

func watch(t *testing.T, path string) *watched {
	w := &watched{t: t}
	w.Watcher = must(Watch(path, slog.New(slog.NewTextHandler(w, nil)), func(c *Config) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(c.Tenants) > 0 && c.Tenants[0].Name == "unwanted" {
			return errors.New("the program refuses it")
		}
		w.current = c
		return nil
	}))(t)
	t.Cleanup(w.Close)
	return w
}

func (w *watched) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

// expect lets two seconds pass, then checks the tenant and what was logged meanwhile.
func (w *watched) expect(tenant, logged string) {
	w.t.Helper()
	time.Sleep(2 * time.Second)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := w.current.Tenants[0].Name; got != tenant {
		w.t.Errorf("the tenant is %s, want %s", got, tenant)
	}
	if log := w.log.String(); strings.Count(log, "\n") != min(len(logged), 1) || !strings.Contains(log, logged) {
		w.t.Errorf("logged %q, want %q once", log, logged)
	}
	w.log.Reset()
}

func withTenant(name string) string { return "tenants: {" + name + ": {}}\n" }

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestWatchKeepsTheLastGoodFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "penstock.yaml")
		write(t, path, withTenant("a"))
		w := watch(t, path)
		w.expect("a", "")

		write(t, path, withTenant("bb"))
		w.expect("bb", "config reloaded")
		write(t, path, "tenats: {}")
		w.expect("bb", "penstock.yaml:1: tenats: unknown field")
		write(t, path, "")
		w.expect("bb", "the file is empty")
		write(t, path, withTenant("unwanted"))
		w.expect("bb", "the program refuses it")
		ok(t, os.Remove(path))
		w.expect("bb", "config not reloaded")
		write(t, path, withTenant("c"))
		w.expect("c", "config reloaded")

		ok(t, w.Reload())
		w.expect("c", "config reloaded")
	})
}

// The replacements have the size and time of the original, as files from an
// image or an archive may.
func TestWatchFollowsRenamesAndSymlinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		in := func(name string) string { return filepath.Join(dir, name) }
		for name, tenant := range map[string]string{"v1/f.yaml": "a", "v2/f.yaml": "b", "new.yaml": "c"} {
			write(t, in(name), withTenant(tenant))
			ok(t, os.Chtimes(in(name), time.Unix(1, 0), time.Unix(1, 0)))
		}
		ok(t, os.Symlink("v1", in("..data")), os.Symlink("..data/f.yaml", in("f.yaml")))
		w := watch(t, in("f.yaml"))

		ok(t, os.Symlink("v2", in("..next")), os.Rename(in("..next"), in("..data"))) // as Kubernetes does
		w.expect("b", "config reloaded")
		ok(t, os.Rename(in("new.yaml"), in("f.yaml")))
		w.expect("c", "config reloaded")
	})
}

func TestWatchWaitsForTheWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "penstock.yaml")
		write(t, path, withTenant("a"))
		w := watch(t, path)
		text := withTenant("b")
		for range 10 {
			text += "# more\n"
			write(t, path, text)
			time.Sleep(pollInterval - time.Millisecond)
		}
		w.expect("b", "config reloaded")
	})
}

func TestWatchFollowsSecretFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "f.yaml"), withTenant("a")+"access_keys: [{name: k, secret_file: secret}]")
		write(t, filepath.Join(dir, "secret"), "the-first-long-secret\n")
		w := watch(t, filepath.Join(dir, "f.yaml"))

		write(t, filepath.Join(dir, "secret"), "\ufeffthe-second-long-secret\r\n")
		w.expect("a", "config reloaded")
		if got := w.current.AccessKeys[0].Secret; got != "the-second-long-secret" {
			t.Errorf("the secret is %q", got)
		}
	})
}

func TestWatchFailsOnABadFirstFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "penstock.yaml")
	write(t, path, "tenats: {}")
	var problems Problems
	if _, err := Watch(path, nil, func(*Config) error { return nil }); !errors.As(err, &problems) {
		t.Errorf("got %v", err)
	}
}
