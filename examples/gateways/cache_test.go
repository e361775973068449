package gateways_test

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A subrequest inherits proxy_cache, and with the usual key it would share an entry with its page.
func TestNginxCachesPagesAndNeverChecks(t *testing.T) {
	t.Setenv("GATEWAY_KEY", gatewayKey)
	t.Setenv("JWT_SECRET", jwtSecret)
	penstock := testkit.Serve(t, "--memory", "--config", testkit.Must(filepath.Abs("penstock.yaml")))
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Method", r.Method)
	}))
	t.Cleanup(service.Close)
	caching := nginx
	caching.arguments = func(t *testing.T, file, listen string) []string {
		return nginxArguments(t, testkit.WriteFile(t, "caching.conf", `proxy_cache_path cache keys_zone=pages:1m;
proxy_cache pages; proxy_cache_key $host$request_uri; proxy_cache_valid 200 1h; include "`+file+`";`), listen)
	}
	c := client{t, caching.start(t, penstock.HTTP, service.Listener.Addr().String())}

	c.expect(204, "OPTIONS", "/a", "", "Origin: https://shop.example", "Access-Control-Request-Method: GET")
	for range 3 {
		if method := c.expect(200, "GET", "/a", "").Header.Get("X-Method"); method != "GET" {
			t.Errorf("the page was made for the method %q", method)
		}
	}
	c.expect(429, "GET", "/a", "")
	c.expect(401, "GET", "/a", "", bearer(`{"org":"acme","exp":1}`))

	check := client{t, penstock.URL}.expect(200, "GET", "/v1/gateway/nginx", "", "Penstock-Key: "+gatewayKey,
		"X-Forwarded-For: 203.0.113.1", "X-Forwarded-Method: GET", "X-Forwarded-Host: shop.test", "X-Forwarded-Uri: /a")
	if got := check.Header.Get("Cache-Control"); got != "no-store" {
		t.Errorf("a check has Cache-Control %q", got)
	}
}
