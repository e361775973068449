package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestBadUpstreams(t *testing.T) {
	for _, text := range []string{"", "ftp://a", "http://", "http://u:p@a", "http://a?b", "a b", "http://a:", "a:/b"} {
		if u, err := ParseUpstream(text); err == nil {
			t.Errorf("%q was taken for %v", text, u)
		}
	}
}

func TestWrongProxySettingsNameTheirLine(t *testing.T) {
	const two = "upstreams: {orders: a, pay: b}\nroutes:\n"
	for file, want := range map[string]string{
		"upstreams:\n  a: {url: 'http://u:hunter2@a'}": "2: upstreams.a.url: may have a path, but no user",
		"upstreams:\n  a: {timeout: 1s}":               "2: upstreams.a.url: is required",
		"upstreams:\n  a: {url: a, timeout: 5}":        `2: upstreams.a.timeout: "5" needs a unit`,
		two + "- {path: /, upstream: order}":           `3: routes[0].upstream: "order" is not in upstreams; did you mean "orders"?`,

		two + "- {path: /a, upstream: orders, idempotency: {no_fingerprint: true}}\n- {path: /b, upstream: pay, idempotency: {no_fingerprint: true}}": "4: routes[1].idempotency.no_fingerprint: would replay the answers of the route on line 3",

		two + "- {path: /a, idempotency: {resolve: /r, resolver_name: n}}\n- {path: /b, upstream: pay, idempotency: {resolve: /r, resolver_name: n}}": "4: routes[1].idempotency.resolver_name: is also that of the route on line 3",

		"cors:\n  credentials: true\n  origins: '*'":                                   "3: cors.origins: has a wildcard",
		"cors:\n  credentials: true\n  origins:\n  - http://a\n  - 'https://*.a.test'": "5: cors.origins[1]: has a wildcard",
		"routes:\n- {path: /, cors: {origins: []}}":                                    "2: routes[0].cors.origins: is empty",
		"cors: {origins: }":                          "1: cors.origins: is empty",
		"cors: true":                                 "1: cors.origins: is required",
		"cors: {origins: 'null'}":                    "is not an origin",
		"cors: {origins: app.example.com}":           "is not an origin",
		"cors: {origins: 'https://a.test/app'}":      "is not an origin",
		"cors: {origins: 'https://*.com'}":           "is not an origin",
		"cors: {origins: 'https://*a.test'}":         "is not an origin",
		"cors: {origins: 'http://a', methods: POTS}": `did you mean "POST"?`,
		"tracing:\n  sample: 120%":                   "2: tracing.sample:",
	} {
		if _, err := parse("f.yaml", file); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s\ngot %v, want %s", file, err, want)
		}
	}
}

func TestOriginsAreSpeltAsBrowsersSendThem(t *testing.T) {
	cfg := must(parse("f.yaml", `cors: {origins: ["HTTPS://App.Test:443/", "http://[::1]:80", "http://localhost:*", "capacitor://localhost"]}`))(t)
	if want := []string{"https://app.test", "http://[::1]", "http://localhost:*", "capacitor://localhost"}; !slices.Equal(cfg.CORS.Origins, want) {
		t.Errorf("got %q", cfg.CORS.Origins)
	}
}
