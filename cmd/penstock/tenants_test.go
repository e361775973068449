package main

import "testing"

func TestAChangeToATenantSaysWhatItDid(t *testing.T) {
	term := newTerminal(t)
	term.ok("tenants set globex --no-plan --blocked=false", "Nothing was changed", "source config")
	term.ok("plans set pro api rate --limit 50", "Nothing was changed", "source config")
	term.ok("tenants set Globex --plan pro", "had no entry", "Did you mean globex?")
	term.ok("overrides grant globex api rate --limit 3 --for 1h")
	term.ok("tenants set globex --plan pro --blocked", "An override still sets rate in api, to 3.")
	term.ok("plans delete pro api")
	term.ok("tenants set globex --blocked=false")
	term.ok("usage show globex", "3 ok 0s override")
}

func TestTenantsAndCallersAreFound(t *testing.T) {
	term := newTerminal(t)
	term.stdin = `{"limits": [{"name": "each", "limit": 4, "calendar": "month", "per": "caller"}]}`
	term.ok("policies put team -")
	for range 3 {
		term.post("/v1/policies/team/check", map[string]any{"tenant": "Initech", "caller": "bob", "cost": 3})
	}
	term.ok("tenants find NIT", "Initech - no no no")
	term.ok("usage show Initech --policy team", "4 3 1 ok 0s policy bob")
	term.ok("refusals Initech", "Initech bob - team each refused 3 2")
	term.stdin = `{"limits": [{"name": "each", "limit": 3, "calendar": "month", "per": "caller"}]}`
	term.ok("policies preview team -", "newly_refused 1", "Initech")
	term.ok("tenants set .. --blocked", "name ..")
}
