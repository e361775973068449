package main

import "testing"

func TestALimitMayBeUnlimitedOrZero(t *testing.T) {
	term := newTerminal(t)
	term.ok("tenants set acme --plan pro")
	term.ok("plans set pro api monthly --limit unlimited")
	term.ok("plans list", "pro api monthly unlimited")
	term.ok("usage show acme --policy api", "monthly tenant unlimited")
	term.ok("plans set pro api monthly --limit 0")
	term.ok("plans list", "pro api monthly 0")
	term.ok("usage show acme --policy api", "not_in_plan")
	term.ok("overrides grant acme api monthly --limit unlimited --for 1h")
	term.ok("usage show acme --policy api", "monthly tenant unlimited")
	term.exits(exitUsage, "plans set pro api monthly --limit lots", "unlimited")
}
