package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRatelimitFaultsAndWarnings(t *testing.T) {
	const minute = "unit: minute, requests_per_unit: 1"
	for descriptor, want := range map[string]string{
		"{key: b, value: , rate_limit: , detailed_metric: false}": "",
		"{key: a}":                        "error f.yaml:4: descriptors[1]: has the same key and value as the descriptor at f.yaml:3",
		"{value: b}":                      "error f.yaml:4: descriptors[1].key: is required",
		"{key: 'b*'}":                     "error f.yaml:4: descriptors[1].key: cannot be translated",
		"{key: b, ratelimit: {}}":         `error f.yaml:4: descriptors[1].ratelimit: unknown field; did you mean "rate_limit"?`,
		"{key: b, share_threshold: true}": "error f.yaml:4: descriptors[1].share_threshold: needs a value with a wildcard",
		"{key: b, descriptors: [\n{key: c, rate_limit: {unit: minutes}}]}":       `error f.yaml:5: descriptors[1].descriptors[0].rate_limit.unit: "minutes" is not a choice; did you mean "minute"?`,
		"{key: b, rate_limit: {requests_per_unit: 1}}":                           "error f.yaml:4: descriptors[1].rate_limit.unit: is required",
		"{key: b, rate_limit: {unlimited: true, unit: day}}":                     "error f.yaml:4: descriptors[1].rate_limit.unit: cannot stand beside unlimited",
		"{key: b, rate_limit: {unit: day, requests_per_unit: 4294967296}}":       "error f.yaml:4: descriptors[1].rate_limit.requests_per_unit: must be at most",
		"{key: b, rate_limit: {" + minute + ", name: n, replaces: [{name: n}]}}": "error f.yaml:4: descriptors[1].rate_limit.replaces: must give the names of other",
		"{key: b, rate_limit: {unit: day}}":                                      "warning f.yaml:4: descriptors[1].rate_limit: has no requests_per_unit",
		"{key: b, rate_limit: {" + minute + ", shadow_mode: true}}":              "warning f.yaml:4: descriptors[1].rate_limit.shadow_mode: is in the wrong place",
		"{key: b, shadow_mode: true}":                                            "warning f.yaml:4: descriptors[1].shadow_mode: does nothing",
		"{key: b, detailed_metric: true}":                                        "warning f.yaml:4: descriptors[1].detailed_metric: is not translated",
		"{key: b, value_to_metric: true}":                                        "warning f.yaml:4: descriptors[1].value_to_metric: is not translated",
		"{key: b, metadata: {any: [thing]}}":                                     "warning f.yaml:4: descriptors[1].metadata: is not translated",
	} {
		var got string
		if cfg, err := parse("f.yaml", "domain: d\ndescriptors:\n- key: a\n- "+descriptor); err != nil {
			got = "error " + err.Error()
		} else if len(cfg.Warnings) > 0 {
			got = "warning " + cfg.Warnings.Error()
		}
		if !strings.HasPrefix(got, want) || want == "" && got != "" || strings.Contains(got, "\n") {
			t.Errorf("%s\n got %s\nwant %s", descriptor, got, want)
		}
	}
}

func TestWatchFollowsRatelimitFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path, rules := filepath.Join(dir, "penstock.yaml"), filepath.Join(dir, "rules")
		ok(t, os.Mkdir(rules, 0o700))
		write(t, path, withTenant("a")+"envoy: {ratelimit_files: rules}")
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), ":2: envoy.ratelimit_files: "+rules+" holds no") {
			t.Errorf("with an empty directory: %v", err)
		}
		write(t, filepath.Join(rules, "one.yaml"), "{domain: one, descriptors: [{key: a}]}")
		write(t, filepath.Join(rules, ".hidden.yaml"), "[")
		// The clock of a file system is coarse, and does not follow the test's.
		ok(t, os.Chtimes(rules, time.Time{}, time.Now()))
		w := watch(t, path)
		expect := func(domains int, logged string) {
			t.Helper()
			w.expect("a", logged)
			w.mu.Lock()
			defer w.mu.Unlock()
			if got := len(w.current.Envoy.Domains); got != domains {
				t.Errorf("there are %d domains, want %d", got, domains)
			}
		}

		two := filepath.Join(rules, "two.yml")
		write(t, two, "domain: two")
		expect(2, "config reloaded")
		write(t, two, "")
		expect(2, "two.yml: domain: is required")
		write(t, two, "domain: one\ndescriptors: [{key: a}]")
		expect(2, "two.yml:2: descriptors[0]: has the same key")
		write(t, two, "domain: one\ndescriptors: [{key: other}]")
		expect(1, "config reloaded")
		write(t, filepath.Join(rules, "team", "three.yaml"), "domain: three")
		ok(t, os.Chtimes(rules, time.Time{}, time.Now()))
		expect(2, "config reloaded")
	})
}

func TestRatelimitFilesBelowAMountedDirectory(t *testing.T) {
	dir := t.TempDir()
	rules := filepath.Join(dir, "rules")
	write(t, filepath.Join(rules, "..data", "team", "deep", "one.yaml"), "domain: one")
	write(t, filepath.Join(rules, "two.yaml"), "domain: two")
	write(t, filepath.Join(rules, "three"), "domain: three")
	ok(t, os.Symlink(filepath.Join("..data", "team"), filepath.Join(rules, "team")))
	ok(t, os.Symlink(".", filepath.Join(rules, "loop")))
	cfg := must(parse(filepath.Join(dir, "f.yaml"), "envoy: {ratelimit_files: rules}"))(t)
	if got := sortedKeys(cfg.Envoy.Domains); strings.Join(got, " ") != "one two" || !strings.Contains(cfg.Warnings.Error(), "three is not read") {
		t.Errorf("got the domains %v and the warnings %v", got, cfg.Warnings)
	}
}

func TestAConfigMapIsNamedAsTheCause(t *testing.T) {
	const manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  config.yaml: |\n    domain: a\n"
	dir := t.TempDir()
	write(t, filepath.Join(dir, "map.yaml"), manifest)
	for _, text := range []string{manifest, "envoy: {ratelimit_files: map.yaml}"} {
		_, err := parse(filepath.Join(dir, "f.yaml"), text)
		if err == nil || !strings.Contains(err.Error(), "Kubernetes ConfigMap; mount it") || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v", err)
		}
	}
}
