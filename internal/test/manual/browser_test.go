package manual_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A call is a fetch that a page makes.
type call struct {
	URL     string            `json:"url"`
	Method  string            `json:"method"`
	Headers map[string]string `json:"headers"`
	Read    []string          `json:"read"` // the headers of the answer to report

	want string // matches the status and those headers, a line each, or "blocked"
}

// A webApp is an origin whose page makes calls.
type webApp struct {
	*httptest.Server
	calls    []call
	seen     []string
	reported chan struct{}
}

func newWebApp(t *testing.T) *webApp {
	app, mux := &webApp{reported: make(chan struct{})}, http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("testdata")))
	mux.HandleFunc("/calls", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(app.calls) })
	mux.HandleFunc("/seen", func(_ http.ResponseWriter, r *http.Request) {
		_ = json.NewDecoder(r.Body).Decode(&app.seen) // the test misses what is not there
		close(app.reported)
	})
	mux.HandleFunc("/reported", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-app.reported:
		case <-r.Context().Done():
		}
	})
	app.Server = httptest.NewUnstartedServer(mux)
	t.Cleanup(app.Close)
	return app
}

// open has Chromium load the apps. It ends with the load, which waits for their reports.
func open(t *testing.T, apps ...*webApp) {
	var page string
	for _, app := range apps {
		app.Start()
		page += fmt.Sprintf(`<iframe src="%[1]s/app.html"></iframe><img src="%[1]s/reported">`, app.URL)
	}
	frames := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>", page) }))
	defer frames.Close()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(), "--dump-dom", frames.URL,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // without which it does not start as root
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, testkit.Need(t, "chromium"), args...)
	cmd.WaitDelay = testkit.Timeout
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
}

// startAPI follows the guide as far as its first commands, for an app at origin.
func startAPI(t *testing.T, origin string) (url, token string) {
	r := newReader(t)
	for _, block := range fenced.FindAllStringSubmatch(read(t, root+"/docs/guides/api.md"), -1) {
		code := strings.ReplaceAll(r.local.Replace(block[2]), "http://localhost:3000", origin)
		if lines := strings.Count(code, "\n"); block[1] == "yaml" && lines >= 60 {
			t.Errorf("the config has grown to %d lines", lines)
		}
		if name := fileName.FindStringSubmatch(code); name != nil {
			r.save(name[1], code)
			continue
		}
		r.run(code)
		break
	}
	return r.local.Replace("http://127.0.0.1:8000"), string(testkit.Must(r.shell(`printf %s "$TOKEN"`).Output()))
}

func TestAPIGuideInABrowser(t *testing.T) {
	testkit.Need(t, "chromium")
	app, stranger := newWebApp(t), newWebApp(t)
	api, token := startAPI(t, "http://"+app.Listener.Addr().String())

	fetch := func(request string, headers map[string]string, want ...string) call {
		method, path, _ := strings.Cut(request, " ")
		c := call{URL: api + path, Method: method, Headers: map[string]string{}, Read: []string{}, want: strings.Join(want, ".*\n")}
		maps.Copy(c.Headers, headers)
		for _, header := range want[1:] {
			c.Read = append(c.Read, header[:strings.Index(header, ":")])
		}
		return c
	}
	asJSON := map[string]string{"Content-Type": "application/json"} // which takes a preflight
	signedIn := map[string]string{"Authorization": "Bearer " + token, "Idempotency-Key": "p1"}
	app.calls = []call{
		fetch("POST /payments", asJSON, "401", "WWW-Authenticate: Bearer"),
		fetch("POST /payments", signedIn, "201", "X-Request-Id: [0-9a-f]{32}", `RateLimit: "hourly";r=999;`),
		fetch("POST /payments", signedIn, "201", "Idempotent-Replayed: true", `RateLimit: "hourly";r=998;`),
		fetch("GET /catalog/shoes", nil, "200", "Cache-Status: Penstock; fwd=miss"),
		fetch("GET /catalog/shoes", nil, "200", "Cache-Status: Penstock; hit"),
		fetch("PUT /products/7", signedIn, "200"),
		fetch("GET /catalog/shoes", nil, "200", "Cache-Status: Penstock; fwd=miss"),
		fetch("POST /login", asJSON, "401"),
		fetch("POST /login", asJSON, "401"),
		fetch("POST /login", asJSON, "401"),
		fetch("POST /login", asJSON, "429", "Retry-After: 900", `RateLimit-Policy: .*"failures"`),
	}
	stranger.calls = []call{fetch("POST /payments", signedIn, "blocked"), fetch("GET /account", nil, "blocked")}

	open(t, app, stranger)
	for _, app := range []*webApp{app, stranger} {
		select {
		case <-app.reported:
		default:
			t.Fatal("a page did not report")
		}
		for i, c := range app.calls {
			if !regexp.MustCompile("^" + c.want).MatchString(app.seen[i]) {
				t.Errorf("call %d, %s %s: the page saw\n%s\nwant\n%s", i, c.Method, c.URL, app.seen[i], c.want)
			}
		}
	}
}
