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

func TestAWrongCacheKeyIsReportedWithItsLine(t *testing.T) {
	for setting, want := range map[string]string{
		"query:\n      ignore: a\n      only: b":        "6: routes[0].cache.query.only: cannot be set together with ignore",
		"query:\n      only: []":                        "5: routes[0].cache.query.only: is empty",
		"query:\n      ignore:\n      - a\n      - b=1": `7: routes[0].cache.query.ignore[1]: is "b=1"`,
		"query: {sorted: true}":                         `4: routes[0].cache.query.sorted: unknown field; did you mean "sort"?`,
		"ignore_cookies: _ga; _gid":                     `4: routes[0].cache.ignore_cookies: is "_ga; _gid"`,
		"vary: ['*']":                                   "4: routes[0].cache.vary: must name each header",
		"vary: [Accept Language]":                       `4: routes[0].cache.vary: has "Accept Language"`,
	} {
		if _, err := parse("f.yaml", "routes:\n- path: /\n  cache:\n    "+setting); !strings.Contains(fmt.Sprint(err), "f.yaml:"+want) {
			t.Errorf("%q: got %v", setting, err)
		}
	}
}
