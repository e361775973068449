package config_test

import (
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestNothingGetsAroundAnAPIKey(t *testing.T) {
	for routes, want := range map[string]string{
		`{path: /a, api_key: optional, tenant: {header: X-Tenant}}`: "cannot stand beside api_key",
		`{path: /a, scopes: read, caller: {header: X-User}}`:        "cannot stand beside api_key",
		`{path: /a, scopes: ["read write"]}`:                        "without spaces",
		`{path: /*}, {path: /a, api_key: required}`:                 "line 1",
	} {
		_, err := config.Load(testkit.WriteFile(t, "penstock.yaml", "routes: ["+routes+"]"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", routes, err, want)
		}
	}
}
