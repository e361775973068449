package console_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func get(url string, header http.Header) (*http.Response, []byte) {
	req := testkit.Must(http.NewRequest(http.MethodGet, url, nil))
	req.Header = header
	res := testkit.Must(http.DefaultClient.Do(req))
	defer res.Body.Close()
	return res, testkit.Must(io.ReadAll(res.Body))
}

func TestServedFiles(t *testing.T) {
	url := testkit.Serve(t, "--memory").URL

	spec := testkit.Must(os.ReadFile("../../../openapi.yaml"))
	if _, served := get(url+"/openapi.yaml", nil); !bytes.Equal(served, spec) {
		t.Error("/openapi.yaml is not openapi.yaml: run go generate ./api")
	}
	var document, want, got any
	_, served := get(url+"/openapi.json", nil)
	if yaml.Unmarshal(spec, &document) != nil || json.Unmarshal(testkit.Must(json.Marshal(document)), &want) != nil ||
		json.Unmarshal(served, &got) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("/openapi.json is not what openapi.yaml says: %.200s", served)
	}

	page, _ := get(url+"/", nil)
	if policy := page.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content security policy is %q", policy)
	}
	if again, _ := get(url+"/", http.Header{"If-None-Match": {page.Header.Get("ETag")}}); again.StatusCode != http.StatusNotModified {
		t.Errorf("an unchanged page got %d", again.StatusCode)
	}
	if listing, _ := get(url+"/console/views/", nil); listing.StatusCode != http.StatusNotFound {
		t.Errorf("a directory got %d", listing.StatusCode)
	}
}

// run runs a program in the directory of the browser tests, with further variables.
func run(t *testing.T, env []string, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), testkit.Need(t, program), args...)
	cmd.Dir, cmd.Env = "browser", append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	t.Logf("%s\n%s", cmd, out)
	if err != nil {
		t.Fatal(err)
	}
}

func install(t *testing.T) {
	if _, err := os.Stat("browser/node_modules"); err != nil {
		run(t, nil, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	}
}

func TestTypes(t *testing.T) {
	install(t)
	run(t, nil, "npm", "exec", "--no", "--", "tsc", "--project", ".")
}

// TestInBrowser runs browser/*.test.js. CONSOLE_TESTS picks files by a pattern, and
// SCREENSHOTS names a directory for pictures of the screens.
func TestInBrowser(t *testing.T) {
	t.Setenv("CHROMIUM", testkit.Need(t, "chromium"))
	testkit.Need(t, "curl")
	install(t)
	for _, key := range []string{"ADMIN", "APP", "READ", "GATEWAY"} {
		t.Setenv(key+"_KEY", "the-secret-of-"+key)
	}
	browse := func(t *testing.T, s *stage, env ...string) {
		t.Parallel() // each spends most of its time waiting for a page to refresh
		run(t, append(env, "STAGE_URL="+s.listen(t)), "node", "--test-reporter=spec", "all.js")
	}
	t.Run("embedded", func(t *testing.T) { browse(t, &stage{}) })
	t.Run("valkey and TLS", func(t *testing.T) {
		testkit.Need(t, "valkey-server")
		ca := testkit.NewCA(t)
		s := &stage{valkey: true, ca: ca.File}
		s.cert, s.key = ca.Issue("console")
		browse(t, s, "ON_VALKEY=1", "NODE_EXTRA_CA_CERTS="+ca.File)
	})
}
