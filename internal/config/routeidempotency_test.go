package config

import (
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestWrongResolvers(t *testing.T) {
	for options, want := range map[string]string{
		"resolve: /":                     "is not a path",
		"resolve: resolve":               "is not a path",
		"resolve: 'http://a/resolve'":    "is not a path",
		"resolve: '/resolve?a'":          "is not a path",
		"resolve: /a/../b":               "is not a path",
		"resolve: /a/*":                  "is not a path",
		"resolve: /Pay/":                 "would keep clients from the route itself",
		"resolve: /a, on_unknown: retry": "would never be asked",
		"resolver_name: shop":            "needs resolve",
	} {
		_, err := Load(testkit.WriteFile(t, "f.yaml", "routes: [{path: /pay/*, idempotency: {"+options+"}}]"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with {%s}: %v, want %q", options, err, want)
		}
	}
}
