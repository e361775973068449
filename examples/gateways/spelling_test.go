package gateways_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// On open.test only some paths have rules. On closed.test all but /health do.
const spellingConfig = `
policies: {once: {limits: [{name: n, limit: 1, period: 30d}]}, many: {limits: [{name: n, limit: 1e6, period: 1h}]}}
tenants: {acme: {blocked: true}}
routes:
  - {path: /health}
  - {path: /*, host: closed.test, token: required}
  - {path: /login, limit: {policy: once, timeout: 1m}}
  - {path: /orders/*, token: required}
  - {path: "/t/{org}/items", tenant: {path: org}, limit: {policy: many, timeout: 1m}}
jwt: {secret_env: JWT_SECRET}
access_keys: [{name: gateway, secret_env: GATEWAY_KEY, role: gateway}]
`

// guarded are the handlers that a client with no token and no logins left must not reach.
var guarded = map[string][]string{
	"open.test":   {"login", "orders", "acme"},
	"closed.test": {"login", "orders", "acme", "tenant", "fallback"},
}

func spellings() []string {
	targets := []string{"/orders//../7", "/t/mine/../acme/items", "/t/acme//../items", "/t/%61cme/items", "/t/acme;1/items"}
	for _, path := range []string{"/health", "/login", "/orders/7", "/t/acme/items"} {
		targets = append(targets, strings.ToUpper(path[:2])+path[2:], fmt.Sprintf("/%%%x%s", path[1], path[2:]),
			path[:1]+strings.ReplaceAll(path[1:], "/", `\`)+"#", "http://open.test"+path)
		for _, before := range []string{"/", "/.", "/%2e", "/x/..", "/x/%2E%2e", "/x//../..", "/health/..", "/health#/..", "/x/..;", `/x\..`} {
			targets = append(targets, before+path)
		}
		for _, after := range []string{
			"", "/", "//", "/.", ";v=1", ".json", ".", "%20", "#", "#/../x", `\#`, "\xa0", "%2F", "/x/..", "//..",
			"/../../health", "/%2e%2e/%2e%2e/health", "/..%2F..%2Fhealth",
		} {
			targets = append(targets, path+after)
		}
	}
	return targets
}

func TestNoSpellingReachesAGuardedHandler(t *testing.T) {
	t.Setenv("GATEWAY_KEY", gatewayKey)
	t.Setenv("JWT_SECRET", jwtSecret)
	config := testkit.WriteFile(t, "penstock.yaml", spellingConfig)
	for name, start := range map[string]func(*testing.T) string{"Express": startExpress, "Kestrel": startKestrel} {
		t.Run(name, func(t *testing.T) {
			service := start(t)
			if reached := reachGuarded(t, service, "open.test"); len(reached) < 15 {
				t.Fatalf("only %q reach a guarded handler even without Penstock", reached)
			}
			t.Run("proxy", func(t *testing.T) {
				proxy := testkit.Penstock(t, "proxy", "--memory", "--listen", "127.0.0.1:0", "--upstream", "http://"+service, "--config", config)
				front := fmt.Sprint(proxy.WaitLog("ready")["listen"])
				checkFront(t, front)
				checkAmbiguous(t, front)
			})
			for _, g := range []gateway{nginx, caddy, traefik} {
				t.Run(g.program, func(t *testing.T) {
					front := strings.TrimPrefix(g.start(t, testkit.Serve(t, "--memory", "--config", config).HTTP, service), "http://")
					if checkFront(t, front); g.program == "nginx" { // the others tidy a path before they ask
						checkAmbiguous(t, front)
					}
				})
			}
		})
	}
}

func checkFront(t *testing.T, front string) {
	for target, want := range map[string]string{
		"/login": "login", "/health/": "health", "/t/example.com/items": "tenant", "/Docs/a%20b;c/d.e%2Ff": "fallback",
	} {
		if status, handler := get(t, front, "open.test", target); handler != want {
			t.Errorf("%s got %d from %q, want it served by %s", target, status, handler, want)
		}
	}
	for _, target := range []string{"/Login", "/login;v=1"} {
		if status, _ := get(t, front, "open.test", target); status != http.StatusTooManyRequests {
			t.Errorf("%s got %d, want 429", target, status)
		}
	}
	for host := range guarded {
		if reached := reachGuarded(t, front, host); reached != nil {
			t.Errorf("on %s these reach a guarded handler: %q", host, reached)
		}
	}
}

func checkAmbiguous(t *testing.T, front string) {
	for _, target := range []string{"/orders//../7", "/health#/../orders/7", "/t/acme;1/items"} {
		if status, _ := get(t, front, "open.test", target); status != http.StatusBadRequest {
			t.Errorf("%s got %d, want 400", target, status)
		}
	}
}

func reachGuarded(t *testing.T, address, host string) (targets []string) {
	for _, target := range spellings() {
		if _, handler := get(t, address, host, target); slices.Contains(guarded[host], handler) {
			targets = append(targets, target)
		}
	}
	return targets
}

// get sends the target byte for byte, which net/http's client would not.
func get(t *testing.T, address, host, target string) (status int, handler string) {
	conn := testkit.Must(net.Dial("tcp", address))
	defer conn.Close()
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", target, host)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatalf("%q: %v", target, err)
	}
	defer response.Body.Close()
	return response.StatusCode, response.Header.Get("Served-By")
}

func startExpress(t *testing.T) string {
	node := testkit.Need(t, "node")
	if _, err := os.Stat("testdata/express/node_modules"); err != nil {
		run(t, testkit.Need(t, "npm"), "ci", "--prefix", "testdata/express", "--ignore-scripts", "--no-audit", "--no-fund")
	}
	return startFramework(t, exec.Command(node, "testdata/express/server.js"))
}

func startKestrel(t *testing.T) string {
	dotnet := testkit.Need(t, "dotnet")
	t.Setenv("DOTNET_CLI_TELEMETRY_OPTOUT", "1")
	t.Setenv("DOTNET_GENERATE_ASPNET_CERTIFICATE", "false")
	run(t, dotnet, "build", "testdata/kestrel", "--configuration", "Release", "--disable-build-servers", "-p:RunAnalyzers=false")
	return startFramework(t, exec.Command(dotnet, "testdata/kestrel/bin/Release/net10.0/Kestrel.dll", "--urls", "http://127.0.0.1:0"))
}

func run(t *testing.T, program string, args ...string) {
	if out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

var listening = regexp.MustCompile(`Now listening on: http://(\S+)\n`)

func startFramework(t *testing.T, cmd *exec.Cmd) string {
	p := testkit.Start(t, cmd)
	testkit.Eventually(t, "the service to listen", func() bool { return listening.MatchString(p.Output()) })
	return listening.FindStringSubmatch(p.Output())[1]
}
