// Package monitoring_test checks the dashboard and the alerts against a running server and proxy.
package monitoring_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// queries returns every "expr" of a JSON or YAML file.
func queries(t *testing.T, file string) (found []string) {
	var root yaml.Node
	if err := yaml.Unmarshal(testkit.Must(os.ReadFile(file)), &root); err != nil {
		t.Fatal(err)
	}
	for pending := []*yaml.Node{&root}; len(pending) > 0; pending = pending[1:] {
		node := pending[0]
		for i, child := range node.Content {
			if node.Kind == yaml.MappingNode && i%2 == 0 && child.Value == "expr" {
				found = append(found, node.Content[i+1].Value)
			}
		}
		pending = append(pending, node.Content...)
	}
	if len(found) == 0 {
		t.Fatalf("%s has no queries", file)
	}
	return found
}

func get(url string) string {
	res := testkit.Must(http.Get(url))
	defer res.Body.Close()
	return string(testkit.Must(io.ReadAll(res.Body)))
}

// scrape returns the series of a server, and of a proxy in front of it.
func scrape(t *testing.T) []string {
	config := testkit.WriteFile(t, "penstock.yaml", `
policies: {api: {limits: [{name: rate, limit: 5, period: 1h}]}}
routes: [{path: /*, limit: {policy: api}}]`)
	upstream := httptest.NewServer(http.NotFoundHandler())
	defer upstream.Close()
	server := testkit.Serve(t, "--config", config)
	proxy := testkit.Penstock(t, "proxy", "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0",
		"--upstream", upstream.URL, "--config", config, "--server", server.RESP).WaitLog("ready")
	var text string
	testkit.Eventually(t, "a request to be counted", func() bool {
		get("http://" + proxy["listen"].(string))
		text = get(server.URL+"/metrics") + get("http://"+proxy["metrics"].(string)+"/metrics")
		return strings.Contains(text, `policy="api"`) && strings.Contains(text, `code="`)
	})
	return regexp.MustCompile(`(?m)^\w+(\{.*\})?`).FindAllString(text, -1)
}

func TestEveryMetricNamedIsServed(t *testing.T) {
	series := scrape(t)
	need := func(name string, labels ...string) {
		t.Helper()
		if !slices.ContainsFunc(series, func(s string) bool {
			served, rest, _ := strings.Cut(s, "{")
			return served == name && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(","+rest, ","+label) })
		}) {
			t.Errorf("nothing serves %s with %q", name, labels)
		}
	}
	for _, query := range slices.Concat(queries(t, "alerts.yaml"), queries(t, "dashboard.json")) {
		var grouped []string
		if by := regexp.MustCompile(`by \((.*?)\)`).FindStringSubmatch(query); by != nil {
			for label := range strings.SplitSeq(by[1], ", ") {
				if label != "instance" && label != "job" { // which Prometheus adds
					grouped = append(grouped, label+"=")
				}
			}
		}
		for _, selector := range regexp.MustCompile(`\b((?:penstock|process|go)_\w+)(\{.*?\})?`).FindAllStringSubmatch(query, -1) {
			need(selector[1], append(regexp.MustCompile(`\w+="\w*"`).FindAllString(selector[2], -1), grouped...)...)
		}
	}

	page := string(testkit.Must(os.ReadFile("../../docs/reference/monitoring.md")))
	unsuffixed := func(name string) string { return regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "") }
	served := map[string]bool{}
	for _, s := range series {
		name, _, _ := strings.Cut(s, "{")
		if name = unsuffixed(name); strings.HasPrefix(name, "penstock_") && !served[name] && !strings.Contains(page, "`"+name+"`") {
			t.Errorf("docs/reference/monitoring.md lacks %s", name)
		}
		served[name] = true
	}
	for _, name := range regexp.MustCompile(`penstock_\w+`).FindAllString(page+string(testkit.Must(os.ReadFile("dashboard.json"))), -1) {
		if !served[unsuffixed(name)] {
			t.Errorf("nothing serves %s", name)
		}
	}
}

func TestPrometheusTakesTheRulesAndQueries(t *testing.T) {
	promtool := testkit.Need(t, "promtool")
	var rules []any
	for i, query := range queries(t, "dashboard.json") {
		rules = append(rules, map[string]string{
			"record": "panel" + strings.Repeat("_", i), "expr": strings.ReplaceAll(query, "$__rate_interval", "1m"),
		})
	}
	file := testkit.Must(json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}}))
	for _, args := range [][]string{
		{"check", "rules", "alerts.yaml", testkit.WriteFile(t, "dashboard.yaml", string(file))},
		{"test", "rules", "testdata/alerts_test.yaml"},
	} {
		if out, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args[0], err, out)
		}
	}
}
