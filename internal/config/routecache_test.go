package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestACacheMustFitItsRoute(t *testing.T) {
	for route, want := range map[string]string{
		"cache: {per_tenant: true}": "needs the route to have a tenant",
		"tenant: {header: T}, caller: {header: C}, cache: {per_tenant: true, per_caller: true}": "together with per_caller",
		"caller: {header: C, required: true}, cache: true":                                      "add per_caller or per_tenant",
		"tenant: {path: org}, cache: {per_tenant: true}":                                        "any caller who names it",
		"tenant: {header: T}, cache: {per_tenant: true}":                                        "give it a caller or a token",
	} {
		cfg, err := parse("f.yaml", "routes: [{path: '/{org}', "+route+"}]")
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(cfg.Warnings)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s", route, got)
		}
	}
}
