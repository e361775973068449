package gateways_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestPreflightsThroughGateways(t *testing.T) {
	t.Setenv("GATEWAY_KEY", gatewayKey)
	t.Setenv("JWT_SECRET", jwtSecret)
	penstock := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml", `
access_keys: [{name: gateway, secret_env: GATEWAY_KEY, role: gateway}]
jwt: {secret_env: JWT_SECRET}
routes: [{path: /a, token: required, cors: {origins: "https://app.test"}}]`))
	const app, asks = "Origin: https://app.test", "Access-Control-Request-Method: PUT"
	for _, g := range []gateway{nginx, caddy, traefik} {
		t.Run(g.program, func(t *testing.T) {
			c := client{t, g.start(t, penstock.HTTP, startCarelessService(t, g.program == "traefik"))}
			r := c.expect(204, "OPTIONS", "/a", "", app, asks, "Access-Control-Request-Headers: x-a")
			if h := r.Header; h.Get("Access-Control-Allow-Origin") != "https://app.test" || h.Get("Access-Control-Allow-Headers") != "x-a" {
				t.Errorf("the preflight got %v", h)
			}
			for _, body := range []string{"", "guess"} {
				request := testkit.Must(http.NewRequest(http.MethodOptions, c.url+"/a?password=guess", strings.NewReader(body)))
				request.Header = http.Header{"Origin": {"https://app.test"}, "Access-Control-Request-Method": {"PUT"}, "X-Password": {"guess"}}
				r := testkit.Must(http.DefaultClient.Do(request))
				if got := fmt.Sprintf("%v %s", r.Header, testkit.Must(io.ReadAll(r.Body))); r.Body.Close() != nil || strings.Contains(got, "secret") {
					t.Errorf("a preflight got %s", got)
				}
			}
			c.expect(403, "OPTIONS", "/a", "", "Origin: https://other.test", asks)
			c.expect(401, "OPTIONS", "/a", "{}", app, asks, "Content-Type: application/json")
			if r := c.expect(401, "PUT", "/a", "", app); g.program != "nginx" && r.Header.Get("Access-Control-Allow-Origin") != "https://app.test" {
				t.Errorf("the refusal has %v", r.Header)
			}
		})
	}
}

// startCarelessService returns the address of a service that does CORS for requests
// with headers, and otherwise ignores the method.
func startCarelessService(t *testing.T, getsQuery bool) string {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked := r.Header.Get("Access-Control-Request-Headers"); asked != "" && r.Method == http.MethodOptions && r.URL.Path == "/a" {
			w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
			w.Header().Set("Access-Control-Allow-Headers", asked)
			w.WriteHeader(http.StatusNoContent)
			return
		}
		got, _ := io.ReadAll(r.Body)
		if !getsQuery {
			got = fmt.Append(got, r.RequestURI, r.Header)
		}
		if strings.Contains(string(got), "guess") {
			t.Errorf("the service got %s", got)
		}
		w.Header().Set("Set-Cookie", "session=secret")
		fmt.Fprint(w, "secret")
	}))
	t.Cleanup(service.Close)
	return service.Listener.Addr().String()
}
