package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const shopSecret = "a-secret-of-some-length"

// settingsDiff compares two configs but for where their routes stand in the file,
// the limits that a route has taken from its policy, and the zones of their times.
func settingsDiff(want, got *Config) string {
	for _, c := range []*Config{want, got} {
		for _, tenant := range c.Tenants {
			for i := range tenant.Overrides {
				tenant.Overrides[i].Expires = tenant.Overrides[i].Expires.UTC()
			}
		}
		for i := range c.Routes {
			c.Routes[i].Line = 0
			for j := range c.Routes[i].Limits {
				c.Routes[i].Limits[j].Known = nil
			}
		}
	}
	return testkit.Diff(want, got)
}

func parse(name, text string, options ...Option) (*Config, error) {
	return newReading(name, options).parse([]byte(text))
}

func mustParse(t *testing.T, text string, options ...Option) *Config {
	t.Helper()
	return must(parse("f.yaml", text, options...))(t)
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func shopFile(t *testing.T) string {
	t.Setenv("SHOP_KEY", shopSecret)
	return string(must(os.ReadFile("testdata/shop.yaml"))(t))
}

func asJSON(t *testing.T, text string) string {
	t.Helper()
	var value any
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return string(must(json.MarshalIndent(value, "", "\t"))(t))
}

func TestLoad(t *testing.T) {
	t.Setenv("SHOP_KEY", shopSecret)
	want := &Config{
		Policies: []core.Policy{{
			Name: "api",
			Limits: []core.Limit{
				{Name: "rate", Algorithm: core.TokenBucket, Limit: 20, Period: time.Second, Burst: 40},
				{Name: "user", Algorithm: core.SlidingWindow, Limit: 100, Period: time.Minute, Per: core.PerCaller},
				{Name: "monthly", Limit: 1e6, Calendar: core.Month, TimeZone: "Europe/Oslo"},
			},
			Plans: map[string]core.Plan{"pro": {"monthly": {Limit: 5e7}, "rate": {Limit: 200, Burst: 400}}},
		}},
		Tenants: []core.Tenant{{Name: "acme", Plan: "pro", BillingDay: 15, Overrides: []core.Override{
			{Policy: "api", Name: "rate", Patch: core.Patch{Limit: 500}, Expires: time.Date(2040, 1, 31, 0, 0, 0, 0, time.UTC)},
		}}},
		Routes: []Route{{
			Path:        must(match.ParsePath("/orders/*"))(t),
			Methods:     []string{"POST"},
			Tenant:      Source{Header: "X-Tenant-Id"},
			Caller:      Source{Header: "X-User-Id"},
			Limits:      []Limit{{Policy: "api", OnOutage: "allow"}},
			Idempotency: &settings.Idempotency{Required: true, Retention: day, Lock: 30 * time.Second, OnUnknown: core.Hold},
		}, {
			Path:  must(match.ParsePath("/catalog/*"))(t),
			Cache: &settings.Cache{TTL: 30 * time.Second, StaleWhileRevalidate: 5 * time.Minute, StaleIfError: time.Hour, Vary: []string{"X-Tenant-Id"}},
		}},
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
		AccessKeys:     []AccessKey{{Name: "shop", Secret: shopSecret, Role: access.App, Namespace: "shop"}},
	}
	if diff := settingsDiff(want, must(Load("testdata/shop.yaml"))(t)); diff != "" {
		t.Error(diff)
	}
}

func TestSpellingsOfOneFile(t *testing.T) {
	shop := shopFile(t)
	want := mustParse(t, shop)
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + shop,
		"CRLF":             strings.ReplaceAll(shop, "\n", "\r\n"),
		"UTF-16":           must(utf16.String(shop))(t),
		"JSON":             asJSON(t, shop),
		"JSON, BOM, CRLF":  "\ufeff\t" + strings.ReplaceAll(asJSON(t, shop), "\n", "\r\n"),
		"document markers": "---\n" + shop + "---\n",
		"notes":            "$schema: s.json\nx-owner: {team: [a]}\n" + shop,
		"words": strings.NewReplacer(
			"token_bucket", "Token-Bucket", "1000000", "1,000,000", "50000000", "5e7", "limit: 20,", `limit: "020",`,
			"period: 1s", "period: second", "1m,", "1 minute,", "24h", "1d", "period: month", "period: Monthly",
			"[POST]", "post", "X-Tenant-Id", "x-tenant-id", "true", "yes", "[10.0.0.0/8]", "10.1.2.3/8",
			"2040-01-31", "2040-01-31 05:30:00+0530",
		).Replace(shop),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := settingsDiff(want, mustParse(t, text)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNamesKeepTheirSpelling(t *testing.T) {
	var got []string
	for _, text := range []string{"tenants: {007: , no: , 1e3: , 1.10: }", `{"tenants": {"\ud83d\ude00\/": {}}}`} {
		for _, tenant := range mustParse(t, text).Tenants {
			got = append(got, tenant.Name)
		}
	}
	if diff := testkit.Diff([]string{"007", "no", "1e3", "1.10", "😀/"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnchorsAndShortForms(t *testing.T) {
	got := mustParse(t, `
x-common: &common {tenant: {header: A}, limit: api, idempotency: true}
policies: {api: {limits: [{name: n, limit: 1, period: day}]}}
routes:
  - {<<: *common, path: /a}
  - {idempotency: false, <<: [*common], path: /b, tenant: {header: B}}
`)
	want := mustParse(t, `
policies: {api: {limits: [{name: n, limit: 1, period: day}]}}
routes:
  - {path: /a, tenant: {header: A}, limit: {policy: api}, idempotency: {}}
  - {path: /b, tenant: {header: B}, limit: {policy: api}}
`)
	if diff := settingsDiff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestInlineCountersFollowTheRoute(t *testing.T) {
	const a, b = "{path: /a, limit: {limits: [{name: n, limit: %d, period: 1s}]}}", "{path: /b, limit: {limits: [{name: n, limit: 1, period: 1s}]}}"
	before := mustParse(t, fmt.Sprintf("routes: ["+a+","+b+"]", 1)).Routes
	after := mustParse(t, fmt.Sprintf("routes: ["+b+","+a+"]", 2)).Routes
	if before[0].Limits[0].Policy != after[1].Limits[0].Policy || before[0].Limits[0].Policy == before[1].Limits[0].Policy {
		t.Errorf("/a counts as %s, then as %s; /b as %s", before[0].Limits[0].Policy, after[1].Limits[0].Policy, before[1].Limits[0].Policy)
	}
}

// Each case changes the sample in one place, and gives the start of the report.
func TestFaults(t *testing.T) {
	shop := shopFile(t)
	for _, c := range []struct{ old, new, want string }{
		{"policies:", "polices:", `1: polices: unknown field; did you mean "policies"?`},
		{"burst: 40}", "brust: 40}", `4: policies.api.limits[0].brust: unknown field; did you mean "burst"?`},
		{"time_zone", "timeZone", `9: policies.api.limits[2].timeZone: unknown field; did you mean "time_zone"?`},
		{"token_bucket", "token_buckt", `4: policies.api.limits[0].algorithm: "token_buckt" is not a choice; did you mean "token_bucket"?`},
		{"per: caller", "per: ip", `5: policies.api.limits[1].per: "ip" is not a choice; expected tenant, caller, address or all`},
		{"period: 1m", "period: 60", `5: policies.api.limits[1].period: "60" needs a unit`},
		{"period: 1m, ", "", `5: policies.api.limits[1].period: is required`},
		{"period: 1m", "period: day", `5: policies.api.limits[1].period: may be day, week or month only for fixed_window`},
		{"limit: 1000000", "limit: 0", `7: policies.api.limits[2].limit: must be from 1`},
		{"limit: 1000000", "limit: 1.000", `7: policies.api.limits[2].limit: "1.000" could be a fraction or thousands`},
		{"limit: 1000000", "limit:", `7: policies.api.limits[2].limit: expected a whole number, found nothing`},
		{"limit: 100,", "limit: 1,000,", `5: policies.api.limits[1].000: unknown field; inside { } a comma ends a value`},
		{"limit: 100,", "limit:100,", `5: policies.api.limits[1].limit:100: unknown field; put a colon and a space`},
		{"Europe/Oslo", "Europe/Olso", `9: policies.api.limits[2].time_zone: must be an IANA time zone`},
		{"name: user", "name: rate", `5: policies.api.limits[1].name: is used by an earlier limit`},
		{"per: caller", "penalty: 0s", `5: policies.api.limits[1].penalty: must be more than zero`},
		{"rate: {limit: 200", "rate: {limit: unlimited", `11: policies.api.plans.pro.rate.burst: does not apply to a limit that is unlimited or 0`},
		{"rate: {limit: 200", "rate: {limit: endless", `11: policies.api.plans.pro.rate.limit: "endless"`},
		{"{monthly:", "{montly:", `11: policies.api.plans.pro.montly: is not a limit of this policy; did you mean "monthly"?`},
		{"rate: {limit", "user: {limit", `11: policies.api.plans.pro.user.burst: applies only to token_bucket`},
		{"plan: pro", "plan: Pro", `14: tenants.acme.plan: "Pro" is not a plan of any policy in this file; did you mean "pro"?`},
		{"billing_day: 15", "plan: pro", `15: tenants.acme.plan: is already set on line 14`},
		{"billing_day: 15", "billing_day: 32", `15: tenants.acme.billing_day: must be from 1 to 31`},
		{"api, name: rate", "api, name: rates", `17: tenants.acme.overrides[0].name: "rates" is not a limit of the policy api; did you mean "rate"?`},
		{"2040-01-31", "01/02/2040", `17: tenants.acme.overrides[0].expires: "01/02/2040" is not a date`},
		{"/orders/*", "orders/*", `19: routes[0].path: "orders/*" must start with /`},
		{"[POST]", "[PSOT]", `20: routes[0].methods[0]: "PSOT" is not a choice; did you mean "POST"?`},
		{"[POST]", "[]", `20: routes[0].methods: is empty`},
		{"{header: X-Tenant-Id}", "X-Tenant-Id", `21: routes[0].tenant: expected names with values, found "X-Tenant-Id"`},
		{"{header: X-Tenant-Id}", "{header: A, value: b}", `21: routes[0].tenant.value: cannot stand beside header`},
		{"X-Tenant-Id", "x-api-key", `21: routes[0].tenant: would store and show the secret in X-Api-Key; add hash: true`},
		{"X-User-Id", "X-Auth-Token", `22: routes[0].caller: would store and show the secret`},
		{"{header: X-Tenant-Id}", "{path: id}", `21: routes[0].tenant.path: the route's path has no {id}`},
		{"{header: X-Tenant-Id}", "{claim: org}", `19: routes[0]: uses a token, so the file needs a jwt section`},
		{"api, on_outage", "apy, on_outage", `23: routes[0].limit.policy: "apy" is not a policy in this file; did you mean "api"?`},
		{"policy: api, on_outage", "on_outage", `23: routes[0].limit: needs one of policy or limits`},
		{"retention: 24h", "retention: 0s", `24: routes[0].idempotency.retention: must be more than zero`},
		{"- path: /catalog/*\n   ", "-", `25: routes[1].path: is required`},
		{"10.0.0.0/8", "10.0.0/8", `27: trusted_proxies[0]: "10.0.0/8" is not an IP address`},
		{"  - {name: shop", "  {name: shop", `28: access_keys: expected a list, found a mapping`},
		{"SHOP_KEY", "PENSTOCK_TEST_UNSET", `29: access_keys[0].secret_env: the environment variable PENSTOCK_TEST_UNSET is not set`},
		{"SHOP_KEY", "hunter-2", `29: access_keys[0].secret_env: must be the name of an environment variable`},
		{"namespace: shop}", "}\n  - {name: b, secret_env: SHOP_KEY}", `30: access_keys[1]: has the same secret as the key "shop"`},
		{"  acme:", "\tacme:", `13: not valid YAML: found character that cannot start any token (there is a tab`},
		{"limit: 1000000", "limit:\u00a01000000", `7: not valid YAML: could not find expected ':' (there is a no-break space`},
		{"policies:", "```yaml\npolicies:", "1: not valid YAML: found character that cannot start any token (remove the ```"},
		{"    cache:", "   cache:", `26: not valid YAML`},
		{"X-User-Id}", "X-User-Id", `22: not valid YAML`},
		{"{header: X-User-Id}", "*user", `22: not valid YAML: unknown anchor`},
		{"acme", "acm\xe9", `13: this is not UTF-8 text`},
		{"routes:", "---\nroutes:", `18: a second YAML document starts here`},
	} {
		if !strings.Contains(shop, c.old) {
			t.Fatalf("the sample has no %q", c.old)
		}
		text := strings.Replace(shop, c.old, c.new, 1)
		for _, text := range []string{text, strings.ReplaceAll(text, "\n", "\r\n")} {
			_, err := parse("f.yaml", text)
			var problems Problems
			if !errors.As(err, &problems) || len(problems) != 1 || !strings.HasPrefix(err.Error(), "f.yaml:"+c.want) {
				t.Errorf("with %q:\n got %v\nwant f.yaml:%s", c.new, err, c.want)
			}
		}
	}
}

func TestFaultsInJSON(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"routes\": [\n{\"path\": \"/\",\n\"cahce\": {}}]}": `f.json:4: routes[0].cahce: unknown field; did you mean "cache"?`,
		"{\n\"routes\": [],\n\"routes\": []}":                   `f.json:3: routes: is already set on line 2`,
		"{\n\"routes\": [],\n}":                                 `(is there a comma before it?)`,
		"{\n// note\n}":                                         `f.json:2: not valid JSON`,
		"{}\n{}":                                                `f.json:2: not valid JSON`,
	} {
		if _, err := parse("f.json", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestEveryFaultIsReportedUpToABound(t *testing.T) {
	for faults, lines := range map[int]int{3: 3, 1000: maxProblems + 1} {
		_, err := parse("f.yaml", "routes:\n"+strings.Repeat("  - path: x\n", faults))
		if got := strings.Count(fmt.Sprint(err), "\n") + 1; got != lines {
			t.Errorf("%d faults gave %d lines, want %d", faults, got, lines)
		}
	}
}

func TestAChargeThatNeverFitsIsAWarning(t *testing.T) {
	const policies = `policies:
  api:
    limits:
      - {name: rate, algorithm: token_bucket, limit: 1, burst: 5, period: 1s}
      - {name: text, limit: 100, period: day, unit: tokens}
      - {name: busy, algorithm: concurrency, limit: 1}
    plans: {pro: {rate: {burst: 8}}}
`
	for limit, want := range map[string]string{
		"{policy: api, cost: 8, units: {tokens: {estimate: 100}}}": "",
		"{policy: api, cost: 9}":                                   "charges 9, but the limit rate never admits more than 8",
		"{policy: api, units: {tokens: {estimate: 101}}}":          "charges 101, but the limit text never admits more than 100",
		"{limits: [{name: n, limit: 2, period: 1s}], cost: 3}":     "charges 3, but the limit n never admits more than 2",
	} {
		got := mustParse(t, policies+"routes: [{path: /a, limit: "+limit+"}]").Warnings
		if (len(got) == 0) != (want == "") || !strings.Contains(got.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", limit, got, want)
		}
	}
}

func TestAHiddenRouteLosesNoRuleSilently(t *testing.T) {
	for text, want := range map[string]string{
		"routes: [{path: /*}, {path: /pay, idempotency: true}]":                   "move this one above it",
		"routes: [{path: /*}, {path: /a, limit: api}]":                            "move this one above it",
		"routes: [{path: /*, cache: true}, {path: /me}]":                          "move this one above it",
		"routes: [{path: /login}, {path: /Login}]":                                "merge the two, or set ignore_path_case: false",
		"{routes: [{path: /login}, {path: /Login}], ignore_path_case: false}":     "",
		"routes: [{path: /login, methods: GET}, {path: /Login, methods: [POST]}]": "",
	} {
		if _, err := parse("f.yaml", text); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"routes: [{path: /a/*}, {path: '/a/{id}', methods: GET}]":   "routes[1]: is never used",
		"routes: [{path: /a, limit: api}]":                          `routes[0].limit: "api" is not a policy in this file`,
		"routes: [{path: /a, methods: GET, idempotency: true}]":     "routes[0].idempotency: has no effect",
		"routes: [{path: /a, methods: PUT, cache: true}]":           "routes[0].cache: has no effect",
		"jwt: {jwks_url: 'https://id.example/keys'}":                "jwt: has no audience",
		"jwt: {jwks_url: 'http://id.example/keys', audience: a}":    "jwt.jwks_url: is not https",
		"access_keys: [{name: a, secret_env: PENSTOCK_TEST_UNSET}]": "access_keys[0].secret_env: the environment variable",
	} {
		cfg := mustParse(t, text, SecretsOptional)
		if len(cfg.Warnings) != 1 || !strings.HasPrefix(cfg.Warnings.Error(), "f.yaml:1: "+want) {
			t.Errorf("%s:\n got %v\nwant %s", text, cfg.Warnings, want)
		}
		if len(cfg.AccessKeys) > 0 {
			t.Errorf("%s: kept a key that has no secret", text)
		}
	}
	mustParse(t, "routes: [{path: /a, caller: {header: x-api-key, hash: false}}]")
	narrowFirst := "routes: [{path: /a/*, methods: GET}, {path: /a/*, host: a.example}, {path: /a}, {path: /a/*}]"
	if warnings := mustParse(t, narrowFirst).Warnings; warnings != nil {
		t.Error(warnings)
	}
}

func TestBounds(t *testing.T) {
	nested := func(depth int) string { // with the mapping at the top
		return `{"x-a": ` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	bomb, chain := "x-0: &a0 [x, x]\n", "x-0: &a0 []\n"
	for i := 1; i < 200; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		chain += fmt.Sprintf("x-%d: &a%[1]d [*a%d]\n", i, i-1)
	}
	mustParse(t, nested(maxDepth))
	mustParse(t, "# YAML\n"+nested(maxDepth))
	for name, c := range map[string]struct{ text, want string }{
		"deep JSON":      {nested(maxDepth + 1), "nested more than 128"},
		"deep YAML":      {"#\n" + nested(maxDepth+1), "nested more than 128"},
		"very deep":      {nested(20_000), "nested more than 128"},
		"deep by alias":  {chain, "nested more than 128"},
		"alias bomb":     {bomb, "aliases expand to more than"},
		"alias in alias": {"x-a: &a [*a]", "stands inside the value it names"},
		"merge of self":  {"&a {<<: *a}", "stands inside the value it names"},
	} {
		if _, err := parse("f.yaml", c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}

	huge := filepath.Join(t.TempDir(), "huge.yaml")
	write(t, huge, "")
	if err := os.Truncate(huge, 1<<30); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(huge); err == nil || !strings.Contains(err.Error(), "larger than 16 MiB") {
		t.Errorf("a file of 1 GiB: %v", err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("x-a: &a {path: /a}\nroutes: [{<<: *a, cache: {ttl: 1h 30m}}]")
	f.Add(`{"policies": {"a.b": {"limits": [{"name": "n", "limit": 1e3, "period": "PT1M"}], "plans": {"p.q": {"n": 0}}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "_file") {
			t.Skip("would read files")
		}
		var problems Problems
		if _, err := parse("f.yaml", text); err != nil && !errors.As(err, &problems) {
			t.Errorf("an error without a place: %v", err)
		}
	})
}
