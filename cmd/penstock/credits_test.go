package main

import "testing"

func TestACreditGoesToTheNamespaceThatIsNamed(t *testing.T) {
	term := newTerminal(t)
	term.addNamespace()
	term.stdin = `{"limits": [{"name": "credit", "algorithm": "balance"}]}`
	term.ok("policies put prepaid -")
	term.ok("credits add prepaid acme credit 5 --id first -n shop", "The balance is 5.")
	term.ok("credits add prepaid acme credit 7 --id second", "The balance is 7.")
	term.ok("credits add prepaid acme credit 1 --id third -n shop", "The balance is 6.")
}
