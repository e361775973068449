// Package deploy_test runs the programs as the unit and the manifests in this folder would.
package deploy_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

type container struct {
	Args      []string
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

// startPod runs the first container of a manifest as a process, with the
// manifest's config file, free ports on loopback, and each of pairs replaced.
// It checks the probes, and returns the "ready" record.
func startPod(t *testing.T, file string, pairs ...string) map[string]any {
	var pod container
	for decoder := yaml.NewDecoder(bytes.NewReader(testkit.Must(os.ReadFile(file)))); pod.Args == nil; {
		var doc struct {
			Data map[string]string
			Spec struct {
				Template struct {
					Spec struct{ Containers []container }
				}
			}
		}
		if err := decoder.Decode(&doc); err != nil {
			t.Fatal(err)
		}
		for name, content := range doc.Data {
			pairs = append(pairs, "/etc/penstock/"+name, testkit.WriteFile(t, name, strings.NewReplacer(pairs...).Replace(content)))
		}
		if containers := doc.Spec.Template.Spec.Containers; len(containers) > 0 {
			pod = containers[0]
		}
	}
	for i, arg := range pod.Args {
		pod.Args[i] = regexp.MustCompile(`=:\d+$`).ReplaceAllString(strings.NewReplacer(pairs...).Replace(arg), "=127.0.0.1:0")
	}
	ready := testkit.Penstock(t, pod.Args...).WaitLog("ready")
	for _, p := range []probe{pod.Liveness, pod.Readiness} {
		res := testkit.Must(http.Get(fmt.Sprint("http://", ready[p.HTTPGet.Port], p.HTTPGet.Path)))
		if res.Body.Close(); res.StatusCode != http.StatusOK {
			t.Errorf("%s: the probe %v got %s", file, p, res.Status)
		}
	}
	return ready
}

func TestTwoSidecarsShareTheServer(t *testing.T) {
	keys := t.TempDir()
	for _, name := range []string{"ops", "shop", "metrics"} {
		if err := os.WriteFile(filepath.Join(keys, name), []byte(name+"-0123456789abcdef"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := startPod(t, "kubernetes/server.yaml", "/etc/penstock-keys", keys, "/data/penstock-data", t.TempDir())
	var orders atomic.Int64
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, "prices for ", r.Header.Get("X-Tenant-Id"))
			return
		}
		fmt.Fprintf(w, "order %d over %s from %s", orders.Add(1), r.Header.Get("X-Forwarded-Proto"), r.Header.Get("X-Forwarded-For"))
	}))
	defer shop.Close()

	t.Setenv("PENSTOCK_KEY", "shop-0123456789abcdef")
	for range 2 {
		proxy := startPod(t, "kubernetes/sidecar.yaml", "http://127.0.0.1:8080", shop.URL, "penstock:6379", server["resp"].(string),
			"10.0.0.0/8", "127.0.0.1") // the test stands in for the ingress
		req := testkit.Must(http.NewRequest(http.MethodPost, fmt.Sprint("http://", proxy["listen"], "/orders"), nil))
		req.Header = http.Header{
			"Idempotency-Key": {"1"}, "X-Tenant-Id": {"acme"}, "X-User-Id": {"ann"},
			"X-Forwarded-For": {"203.0.113.1"}, "X-Forwarded-Proto": {"https"},
		}
		res := testkit.Must(http.DefaultClient.Do(req))
		if body := testkit.Must(io.ReadAll(res.Body)); string(body) != "order 1 over https from 203.0.113.1, 127.0.0.1" {
			t.Errorf("%s: %s", res.Status, body)
		}
		res.Body.Close()

		for _, tenant := range []string{"acme", "globex"} {
			req := testkit.Must(http.NewRequest(http.MethodGet, fmt.Sprint("http://", proxy["listen"], "/catalog"), nil))
			req.Header.Set("X-Tenant-Id", tenant)
			res := testkit.Must(http.DefaultClient.Do(req))
			if body := testkit.Must(io.ReadAll(res.Body)); string(body) != "prices for "+tenant {
				t.Errorf("%s got %s", tenant, body)
			}
			res.Body.Close()
		}
	}
}

// unitSetting returns the words of a setting in the unit.
func unitSetting(name string) (words []string) {
	for line := range strings.Lines(string(testkit.Must(os.ReadFile("penstock.service")))) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			words = append(words, strings.Fields(value)...)
		}
	}
	return words
}

func startUnit(t *testing.T) *testkit.Process {
	local := strings.NewReplacer("/var/lib/penstock", t.TempDir(), "/etc/penstock/penstock.yaml", testkit.WriteFile(t, "penstock.yaml", "policies: {}"))
	args := unitSetting("ExecStart")[1:]
	for i, arg := range args {
		args[i] = local.Replace(arg)
	}
	t.Setenv("PENSTOCK_RESP", "127.0.0.1:0")
	t.Setenv("PENSTOCK_HTTP", "127.0.0.1:0")
	server := testkit.Penstock(t, args...)
	server.WaitLog("ready")
	return server
}

func TestTheUnitRestartsAfterACrash(t *testing.T) {
	server := startUnit(t)
	server.Signal(syscall.SIGQUIT) // which Go's runtime ends as it does a panic
	code := server.Wait()
	if code == 0 || !slices.Contains(unitSetting("Restart"), "on-failure") || slices.Contains(unitSetting("RestartPreventExitStatus"), fmt.Sprint(code)) {
		t.Errorf("the unit does not restart after exit code %d", code)
	}
}

func TestTheUnitStartsReloadsAndStops(t *testing.T) {
	server := startUnit(t)
	server.Signal(syscall.SIGHUP)
	server.WaitLog("config reloaded")
	server.Stop()
}
