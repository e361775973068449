package config

import (
	"strings"
	"testing"
)

func TestWrongListsOfLimits(t *testing.T) {
	const file = "policies: {api: {limits: [{name: n, limit: 1, period: 1s}]}}\nroutes:\n  - path: /\n    limit:"
	for limit, want := range map[string]string{
		" []":                                 "4: routes[0].limit: must list 1 to 16 policies",
		"\n    - api\n    - api":              `6: routes[0].limit[1]: "api" is already in this list`,
		"\n    - api\n    - apj":              `6: routes[0].limit[1]: "apj" is not a policy in this file; did you mean "api"?`,
		" [[api]]":                            "4: routes[0].limit[0]: expected names with values",
		" {policy: api, count_statuses: []}":  "4: routes[0].limit.count_statuses: is empty",
		" {policy: api, count_statuses: 4xx}": `4: routes[0].limit.count_statuses: "4xx" is not an HTTP status`,
	} {
		if _, err := parse("penstock.yaml", file+limit); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", limit, err, want)
		}
	}
}

func TestWrongUsageJSON(t *testing.T) {
	const file = "policies: {api: {limits: [{name: n, unit: tokens, limit: 1, period: 1s}]}}\nroutes:\n  - path: /\n    limit:\n      policy: api\n      units: {tokens: {json: "
	for value, want := range map[string]string{
		"[]":           "needs a JSON pointer or a preset",
		"usage.tokens": `has "usage.tokens", which is neither a JSON pointer such as /usage/total_tokens nor one of anthropic, `,
		"[openai, /a]": "has the preset openai, which must stand alone",
		"[/a, /a]":     `has "/a" twice`,
	} {
		if _, err := parse("penstock.yaml", file+value+"}}"); err == nil || !strings.Contains(err.Error(), "6: routes[0].limit.units.tokens.json: "+want) {
			t.Errorf("%s: got %v, want %s", value, err, want)
		}
	}
}

func TestInlineLimitsKeepTheirCountersInAList(t *testing.T) {
	const inline = "{limits: [{name: n, limit: 1, period: 1s}]}"
	alone, err := parse("penstock.yaml", "routes: [{path: /, limit: "+inline+"}]")
	if err != nil {
		t.Fatal(err)
	}
	listed, err := parse("penstock.yaml", "routes: [{path: /, limit: [api, "+inline+", "+inline+"]}]")
	if err != nil {
		t.Fatal(err)
	}
	if name, got := alone.Routes[0].Limits[0].Policy, listed.Routes[0].Limits; got[1].Policy != name || got[2].Policy != name+"-2" {
		t.Errorf("the counters are %s and %s, and alone %s", got[1].Policy, got[2].Policy, name)
	}
}
