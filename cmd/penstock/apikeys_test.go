package main

import "testing"

func TestAPIKeyCommands(t *testing.T) {
	term := newTerminal(t)
	term.addNamespace()
	key := term.json("api-keys create acme ci --scopes read,write --for 1d -n shop")
	id := key["id"].(string)
	term.ok("api-keys list acme -n shop", id, key["prefix"].(string), "write")
	term.ok("api-keys list acme", "No API keys")
	term.ok("api-keys rotate acme "+id+" --keep 1h -n shop", "secret psak_", "caller "+id)
	term.ok("api-keys revoke acme "+id+" -n shop", "Revoked")
	term.exits(exitNotFound, "api-keys revoke acme "+id+" -n shop", "no API key")
}
