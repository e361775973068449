// Package gateways_test runs the configs in this folder with the real programs.
package gateways_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const (
	gatewayKey = "the-key-of-the-gateway"
	jwtSecret  = "thirty-two bytes of HMAC secret."
)

type gateway struct {
	program, file string
	arguments     func(t *testing.T, file, listen string) []string
	showsHeaders  bool // RateLimit reaches the client on an allowed request
	whenDown      int  // the status that clients get without Penstock
}

var (
	nginx   = gateway{"nginx", "nginx.conf", nginxArguments, true, http.StatusInternalServerError}
	caddy   = gateway{"caddy", "Caddyfile", caddyArguments, true, http.StatusBadGateway}
	traefik = gateway{"traefik", "traefik.yaml", traefikArguments, false, http.StatusInternalServerError}
)

func TestGateways(t *testing.T) {
	t.Setenv("GATEWAY_KEY", gatewayKey)
	t.Setenv("JWT_SECRET", jwtSecret)
	for _, g := range []gateway{nginx, caddy, traefik} {
		t.Run(g.program, g.test)
	}
}

func (g gateway) test(t *testing.T) {
	penstock := testkit.Serve(t, "--memory", "--config", testkit.Must(filepath.Abs("penstock.yaml")))
	c := client{t, g.start(t, penstock.HTTP, startService(t))}

	// Nothing that a client says about itself gets it a new allowance.
	for i, target := range []string{"/a", "/a?policy=mine", "/a/b.html"} {
		r := c.expect(200, "GET", target, "", "X-Forwarded-For: 203.0.113."+strconv.Itoa(i), "Origin: https://shop.example")
		if state := r.Header.Get("RateLimit"); g.showsHeaders && !strings.HasPrefix(state, fmt.Sprintf(`"hourly";r=%d`, 2-i)) {
			t.Errorf("request %d has RateLimit %q", i, state)
		}
	}
	for _, target := range []string{"/a.html", "/health/../a"} {
		r := c.expect(429, "POST", target, "", "X-Forwarded-Uri: /health", "X-Real-Ip: 203.0.113.9", "Penstock-Key: mine")
		wait, _ := strconv.Atoi(r.Header.Get("Retry-After"))
		if wait < 1 || wait > 1200 || r.Header.Get("RateLimit") == "" || r.Header.Get("Content-Type") != "application/problem+json" {
			t.Errorf("the refusal has %v", r.Header)
		}
	}
	c.expect(200, "GET", "/health", "")
	g.checkWhatTheServiceGets(c)

	c.expect(200, "POST", "/upload", strings.Repeat("x", 500<<10), bearer(`{"org":"acme"}`))
	c.expect(403, "GET", "/forbidden", "", bearer(`{"org":"acme"}`))
	c.expect(403, "GET", "/a", "", bearer(`{"org":"initech"}`))
	if r := c.expect(401, "GET", "/a", "", bearer(`{"org":"acme","exp":1}`)); r.Header.Get("WWW-Authenticate") == "" {
		t.Error("the 401 has no challenge")
	}

	penstock.Kill()
	c.expect(g.whenDown, "GET", "/a", "")
}

// The service must not be told of a client, host or path that was not checked,
// nor be offered a protocol that could carry requests past the check.
func (g gateway) checkWhatTheServiceGets(c client) {
	var claims []string
	for name := range strings.FieldsSeq(`Forwarded X-Real-Ip True-Client-Ip X-Forwarded-Host X-Forwarded-Proto
		X-Forwarded-Prefix X-Original-Url X-Rewrite-Url X_Forwarded_For X-Forwarded_Host`) {
		claims = append(claims, name+": forged")
	}
	if forged := c.expect(200, "GET", "/health", "", claims...).Header["Forged"]; forged != nil {
		c.t.Errorf("the service got the client's own %v", forged)
	}

	offers := map[string]string{"h2c": "", "TLS/1.2": "", "websocket, h2c": ""}
	if g.program != "nginx" {
		offers["WebSocket"] = "websocket"
	}
	for offer, want := range offers {
		r := c.expect(200, "GET", "/health", "", "Connection: keep-alive, Upgrade", "Upgrade: "+offer)
		if got := r.Header.Get("Upgrade-Offered"); !strings.EqualFold(got, want) {
			c.t.Errorf("for %q the service was offered %q", offer, got)
		}
	}
	if g.program == "traefik" { // which does not show the check an Upgrade
		c.expect(200, "OPTIONS", "/health", "", "Connection: Upgrade", "Upgrade: websocket", "Origin: https://app.test", "Access-Control-Request-Method: GET")
	}
}

// Headers that overflow nginx's buffer fail the check, and so every request.
func TestNginxEnforcesTheLargestPolicy(t *testing.T) {
	t.Setenv("GATEWAY_KEY", gatewayKey)
	config := "access_keys: [{name: gateway, secret_env: GATEWAY_KEY, role: gateway}]\n" +
		"routes: [{path: /a, limit: api}]\npolicies:\n  api:\n    limits:\n"
	for i := range core.MaxLimits {
		config += fmt.Sprintf("      - {name: n%0*d, limit: 1, period: 30d}\n", core.MaxNameSize-1, i)
	}
	penstock := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml", config))
	c := client{t, nginx.start(t, penstock.HTTP, startService(t))}
	c.expect(200, "GET", "/a", "")
	c.expect(429, "GET", "/a", "")
}

func TestBehindABalancer(t *testing.T) {
	t.Setenv("GATEWAY_KEY", gatewayKey)
	config := testkit.WriteFile(t, "penstock.yaml", `
access_keys: [{name: gateway, secret_env: GATEWAY_KEY, role: gateway}]
trusted_proxies: 127.0.0.1
routes: [{path: /a, host: 127.0.0.1, methods: POST, limit: {limits: [{name: n, limit: 1, period: 1h}]}}]`)
	trustingTraefik, trustingCaddy := traefik, caddy
	trustingTraefik.arguments = func(t *testing.T, file, listen string) []string {
		return append(traefikArguments(t, file, listen), "--entrypoints.web.forwardedheaders.trustedips=127.0.0.1/32")
	}
	trustingCaddy.arguments = func(t *testing.T, file, listen string) []string {
		text := strings.Replace(string(testkit.Must(os.ReadFile(file))), "admin off", "admin off\nservers {\ntrusted_proxies static 127.0.0.1/32\n}", 1)
		return caddyArguments(t, testkit.WriteFile(t, caddy.file, text), listen)
	}
	for _, g := range []gateway{trustingTraefik, trustingCaddy} {
		t.Run(g.program, func(t *testing.T) {
			c := client{t, g.start(t, testkit.Serve(t, "--memory", "--config", config).HTTP, startService(t))}
			for _, address := range []string{"X-Forwarded-For: 203.0.113.1", "X-Forwarded-For: 203.0.113.2"} {
				c.expect(200, "POST", "/a", "", address)
				for _, claim := range []string{"X-Forwarded-Uri: /health", "X-Forwarded-Method: GET", "X-Forwarded-Host: other.test"} {
					c.expect(429, "POST", "/a", "", address, claim)
				}
			}
		})
	}
}

// startService returns the address of a service that answers every path.
func startService(t *testing.T) string {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.Header.Get("Penstock-Key") == gatewayKey {
			t.Error("the gateway's key reached the service")
		}
		if from := r.Header.Get("X-Forwarded-For"); r.Method != http.MethodOptions && !strings.HasSuffix(from, "127.0.0.1") {
			t.Errorf("the service was told that the client is %q", from)
		}
		if r.Method == http.MethodOptions && r.Header["Upgrade"] != nil {
			t.Error("a preflight, which needs no token, could open a tunnel")
		}
		w.Header().Set("Upgrade-Offered", r.Header.Get("Upgrade"))
		for name, lines := range r.Header {
			if slices.Contains(lines, "forged") {
				w.Header().Add("Forged", name)
			}
		}
		if r.URL.Path == "/forbidden" {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(service.Close)
	return service.Listener.Addr().String()
}

// start runs the gateway with its config moved to free ports, and returns its URL.
func (g gateway) start(t *testing.T, penstock, service string) string {
	program := testkit.Need(t, g.program)
	listen := testkit.FreeAddr(t)
	_, port, _ := net.SplitHostPort(listen)
	file := testkit.WriteFile(t, g.file, strings.NewReplacer(
		"127.0.0.1:8379", penstock, "127.0.0.1:8080", service, ":8000", ":"+port,
		`Penstock-Key "GATEWAY_KEY"`, `Penstock-Key "`+gatewayKey+`"`,
	).Replace(string(testkit.Must(os.ReadFile(g.file)))))
	cmd := exec.Command(program, g.arguments(t, file, listen)...)
	home := t.TempDir() // not the file's, as Traefik's example says
	cmd.Dir, cmd.Env = home, append(os.Environ(), "HOME="+home, "XDG_CONFIG_HOME="+home, "XDG_DATA_HOME="+home)
	testkit.Start(t, cmd)

	testkit.Eventually(t, g.program+" to serve", func() bool {
		r, err := http.Get("http://" + listen + "/health")
		return err == nil && r.Body.Close() == nil && r.StatusCode == http.StatusOK
	})
	return "http://" + listen
}

func nginxArguments(t *testing.T, file, _ string) []string {
	main := testkit.WriteFile(t, "main.conf", `
daemon off; master_process off; pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    include "`+file+`";
}`)
	return []string{"-e", "stderr", "-g", "error_log stderr;", "-p", filepath.Dir(main), "-c", main}
}

func caddyArguments(_ *testing.T, file, _ string) []string {
	return []string{"run", "--config", file}
}

func traefikArguments(_ *testing.T, file, listen string) []string {
	return []string{
		"--entrypoints.web.address=" + listen, "--providers.file.filename=" + file,
		"--global.checknewversion=false", "--global.sendanonymoususage=false",
	}
}

type client struct {
	t   *testing.T
	url string
}

func (c client) expect(status int, method, target, body string, headers ...string) *http.Response {
	c.t.Helper()
	request := testkit.Must(http.NewRequest(method, c.url+target, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	r := testkit.Must(http.DefaultClient.Do(request))
	defer r.Body.Close()
	if text := testkit.Must(io.ReadAll(r.Body)); r.StatusCode != status {
		c.t.Errorf("%s %s: %d %s, want %d", method, target, r.StatusCode, text, status)
	}
	return r
}

func bearer(claims string) string {
	if !strings.Contains(claims, `"exp"`) {
		claims = `{"exp":1e10,` + claims[1:]
	}
	signer := testkit.Must(jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: []byte(jwtSecret)}, nil))
	return "Authorization: Bearer " + testkit.Must(testkit.Must(signer.Sign([]byte(claims))).CompactSerialize())
}
