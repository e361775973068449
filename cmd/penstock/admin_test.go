package main

import (
	"fmt"
	"io"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

type body = map[string]any

func (t *terminal) allowed(want bool, tenant string) {
	t.Helper()
	if got := t.post("/v1/policies/api/check", body{"tenant": tenant})["allowed"]; got != want {
		t.Errorf("%s is allowed: %v, want %v", tenant, got, want)
	}
}

func TestEachRemedyEndsTheRefusals(t *testing.T) {
	for remedy, undo := range map[string]string{
		"tenants set a/b --plan pro":                      "tenants set a/b --no-plan",
		"tenants set a/b --exempt":                        "tenants delete a/b",
		"overrides grant a/b api rate --limit 9 --for 1h": "overrides remove a/b api rate",
		"dry-run start 15m":                               "dry-run stop",
		"policies set api --dry-run":                      "policies set api --dry-run=false",
		"usage reset api a/b --only rate":                 "tenants set a/b --blocked",
	} {
		t.Run(remedy, func(t *testing.T) {
			term := newTerminal(t)
			for _, want := range []bool{true, true, false} {
				term.allowed(want, "a/b")
			}
			term.ok("refusals a/b", "a/b - - api rate refused")
			term.ok("refusals other", "No recent refusals")
			term.ok("usage show a/b", "PERIOD CAPACITY USED", "api - rate tenant 2 3000d 2 2 0 exceeded", " 2 98 ok")
			term.ok("usage top", "a/b api - rate 2 2 100% no")
			term.ok("usage history api a/b", "ALLOWED REFUSED", " 1 0\n")
			term.ok(remedy)
			term.allowed(true, "a/b")
			term.ok(undo)
			term.allowed(false, "a/b")
		})
	}
}

func TestEditsKeepWhatTheyDoNotName(t *testing.T) {
	term := newTerminal(t)
	term.ok("tenants set globex --blocked", "source api")
	term.ok("tenants set globex --blocked=false", "source config")
	term.ok("tenants set globex --plan pro", "billing_day 7", "replaces what the config file says")
	term.ok("overrides grant globex api rate --limit 60 --forever")
	term.ok("overrides grant globex api rate --limit 70 --for 1h")
	term.ok("overrides grant globex api rate --limit 80 --for 1h", "plan pro", "overrides[0].limit 60", "overrides[1].limit 80")
	term.ok("tenants list --plan pro", "globex pro - - rate,rate api")
	term.ok("plans set pro api monthly --limit 9007199254740991")
	term.ok("plans list", "pro api monthly 9007199254740991", "pro api rate 50")
	term.ok("plans delete pro api")
	term.ok("plans list", "No plans")
}

func TestConcurrentEditsAllSurvive(t *testing.T) {
	term := newTerminal(t)
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() { term.ok(fmt.Sprintf("plans set plan%d api rate --limit 3", i)) })
	}
	wg.Wait()
	if plans := term.json("plans list")["plans"].([]any); len(plans) != 9 {
		t.Errorf("the plans are %v", plans)
	}
}

func TestAPolicyGoesOutAndComesBack(t *testing.T) {
	term := newTerminal(t)
	term.stdin = "\ufeff" + strings.Replace(term.ok("policies get api --json"), `"limit": 100`, `"limit": 101`, 1)
	term.ok("policies put api -", "limits[1].limit 101")
	term.exits(exitConflict, "policies put api -", "Get the policy again")
	term.ok("policies delete api")
	term.ok("policies list", "api rate,monthly - config")
	term.stdin = "limits: []"
	term.exits(exitFailure, "policies put api -", "not a policy in JSON")
}

func (t *terminal) lose(request body) {
	t.Helper()
	claim := maps.Clone(request)
	claim["fingerprint"] = "f"
	ref := maps.Clone(request)
	ref["token"] = t.post("/v1/idempotency/begin", claim)["token"]
	t.post("/v1/idempotency/abandon", ref)
}

func TestSettlingPicksOneRecord(t *testing.T) {
	term := newTerminal(t)
	term.lose(body{"key": "pay", "tenant": "acme", "caller": "ann"})
	term.lose(body{"key": "pay", "tenant": "globex"})
	term.ok("records list --state unknown", "acme ann pay unknown", "globex - pay unknown")
	term.ok("records list --max 1 --json", `"truncated": true`, "Stopped at 1")
	term.exits(exitUsage, "records free pay --attempt-id 1", "ambiguous")

	term.stdin = "\xff\x00"
	acme := "pay --tenant acme " + term.attemptOf("pay --tenant acme")
	term.ok("records settle "+acme+" --status 201 -H 'X-Order: 7' --body-file -", "penstock:idem:acme:ann:pay")
	replay := term.post("/v1/idempotency/begin", body{"key": "pay", "tenant": "acme", "caller": "ann", "fingerprint": "f"})
	if got := fmt.Sprint(replay["response"]); got != "map[body:/wA= encoding:base64 headers:map[X-Order:[7]] status:201]" {
		t.Errorf("a retry gets %s", got)
	}
	term.ok("records get penstock:idem:acme:ann:pay", "state completed", "stored.response.headers.X-Order 7")
	term.exits(exitConflict, "records free "+acme)
	term.ok("records free pay --tenant globex " + term.attemptOf("pay --tenant globex"))
	term.exits(exitNotFound, "records get pay --tenant globex")
}

// addNamespace makes the terminal an admin's, on a server with the namespace shop.
func (t *terminal) addNamespace() {
	t.Setenv("PENSTOCK_KEY", t.json("keys create ops --role admin")["secret"].(string))
	t.ok("keys create shop --role app --namespace shop")
}

func TestPurging(t *testing.T) {
	term := newTerminal(t)
	for _, key := range []string{"a", "b", "c"} {
		token := term.post("/v1/cache/get", body{"key": key})["token"]
		term.post("/v1/cache/fill", body{"key": key, "token": token, "value": "of " + key, "ttl_ms": 3_600_000, "tags": []string{"tag," + key}})
	}
	token := term.post("/v1/cache/get", body{"key": "page"})["token"]
	term.post("/v1/cache/fill", body{"key": "page", "token": token, "value": "", "ttl_ms": 3_600_000, "tags": []string{"penstock:prefix:h/a"}})
	term.ok("cache purge --prefix https://h/a/", "Purged 1 in the namespace default.")
	term.exits(exitNotFound, "cache get page")
	term.ok("cache purge a --tag tag,b", "Purged 2 ")
	term.ok("cache purge --page https://h/mistyped", "No such entry is known in the namespace default.")
	term.addNamespace()
	term.ok("cache purge c --namespace shop", "No such entry is known in the namespace shop.")
	term.exits(exitNotFound, "cache get a")
	term.exits(exitNotFound, "cache get b")
	term.ok("cache get c", "state fresh", "stored.value of c")
	term.ok("cache list --tag tag,c", "fresh 4 ")
}

func TestJobsAndRevocations(t *testing.T) {
	term := newTerminal(t)
	term.addNamespace()
	term.ok("jobs add mail --body hello --once k -n shop", "duplicate no")
	term.ok("jobs add mail --body hello --once k -n shop", "duplicate yes")
	term.ok("jobs add mail --body later --delay 1h -n shop")
	term.ok("jobs list -n shop", "mail 1 1 0 0")
	term.ok("jobs list", "No queue")
	term.exits(exitNotFound, "jobs requeue mail 1-0 -n shop", "1 of the 1")

	term.ok("revoke check --jti j", "revoked no")
	term.ok("revoke token j")
	term.ok("revoke check --jti j", "revoked yes")
	term.ok("revoke subject ada --keep 1d -n shop")
	term.ok("revoke check --sub ada --iat 1 -n shop", "revoked yes")
	term.ok("revoke check --sub ada --iat 1", "revoked no")
}

func TestKeysAndRoles(t *testing.T) {
	term := newTerminal(t)
	ops := term.json("keys create ops --role admin")["secret"].(string)
	term.exits(exitDenied, "stats", "PENSTOCK_KEY")
	t.Setenv("PENSTOCK_KEY", ops+"\r\n")
	term.exits(exitConflict, "keys create ops --role read", "already")
	shop := term.json("keys create shop --role app --namespace shop")["secret"].(string)
	t.Setenv("PENSTOCK_NAMESPACE", "elsewhere") // says where to look, and must not move a key
	term.ok("keys set shop --role read")
	term.ok("whoami --key="+shop, "role read", "namespace shop")
	term.exits(exitDenied, "dry-run start 1m --key="+shop, "admin")
	term.ok("namespaces", "default\nshop\n")
	term.ok("keys delete shop")
	term.exits(exitDenied, "whoami --key="+shop)
}

func TestWrongInputChangesNothing(t *testing.T) {
	term := newTerminal(t)
	t.Setenv("PENSTOCK_ALL", "true")
	before := term.ok("tenants list --json") + term.ok("policies list --json")
	for _, test := range []struct {
		code       int
		line, says string
	}{
		{exitUsage, "tenants set acme", "--plan"},
		{exitUsage, "tenants set '' --blocked", "empty"},
		{exitUsage, "tenants set acme --billing-day 40", "billing_day"},
		{exitNotFound, "tenants set acme --plan por", `"por"`},
		{exitNotFound, "tenants get acme", "404"},
		{exitConflict, "tenants delete globex", "config"},
		{exitUsage, "overrides grant acme api rate --limit 5", "--forever"},
		{exitUsage, "overrides grant acme api rate --limit -1 --for 1h", "limit"},
		{exitNotFound, "overrides grant acme api rat --limit 5 --for 1h", "rate,monthly"},
		{exitNotFound, "overrides remove globex api rate", "override"},
		{exitUsage, "plans set pro api rat --limit 5", "rat"},
		{exitUsage, "usage reset api", "--address"},
		{exitUsage, "usage reset api acme --only ''", "empty"},
		{exitUsage, "records free pay --attempt-id 1 --tenant ''", "empty"},
		{exitUsage, "cache purge", "--tag"},
		{exitUsage, "cache purge \xff", "UTF-8"},
		{exitUsage, "jobs discard mail", "--all"},
		{exitUsage, "dry-run start soon", "soon"},
		{exitUsage, "stats --url localhost:1", "http://"},
	} {
		term.exits(test.code, test.line, test.says)
	}
	if after := term.ok("tenants list --json") + term.ok("policies list --json"); after != before {
		t.Errorf("the catalog went from\n%sto\n%s", before, after)
	}
}

func TestUsersTextCannotDriveTheTerminal(t *testing.T) {
	term := newTerminal(t)
	const name = "a\x1b[2J\nb\tc\u202e"
	term.lose(body{"key": name})
	for range 3 {
		term.post("/v1/policies/api/check", body{"tenant": name})
	}
	for _, line := range []string{"refusals", "usage top", "records list"} {
		if out := term.ok(line, `"a\x1b[2J\nb\tc\u202e"`); strings.ContainsAny(out, "\x1b\t\u202e") || strings.Count(out, "\n") != 2 {
			t.Errorf("%s printed %q", line, out)
		}
	}
}

func TestAServerThatDoesNotAnswer(t *testing.T) {
	term := newTerminal(t)
	relay := testkit.NewRelay(t, strings.TrimPrefix(term.url, "http://"))
	relay.Stall()
	term.exits(exitUnavailable, "stats --timeout 50ms --url http://"+relay.Addr, relay.Addr)
	relay.Cut()
	term.exits(exitUnavailable, "stats --url http://"+relay.Addr, relay.Addr)
}

func TestCompletions(t *testing.T) {
	term := newTerminal(t)
	term.ok("__complete overrides grant g", "globex\n")
	term.ok("__complete overrides grant globex ''", "api\n")
	term.ok("__complete keys create k --role ''", "gateway\n")
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		if code := runLine(t.Context(), "completion "+shell, nil, io.Discard, io.Discard); code != exitOK {
			t.Errorf("completion %s: exit code %d", shell, code)
		}
	}
}
