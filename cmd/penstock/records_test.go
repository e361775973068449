package main

import "testing"

// attemptOf returns the flag that names the latest attempt of a record.
func (t *terminal) attemptOf(record string) string {
	t.Helper()
	return "--attempt-id " + t.json("records get " + record)["attempt_id"].(string)
}

func TestFreeingNamesTheAttemptThatWasLookedAt(t *testing.T) {
	term := newTerminal(t)
	term.lose(body{"key": "pay"})
	first := term.attemptOf("pay")
	term.ok("records free pay " + first)
	term.lose(body{"key": "pay"})

	term.exits(exitConflict, "records free pay "+first, "another attempt", "It is now unknown, with the attempt_id")
	term.exits(exitConflict, "records settle pay --status 201 "+first)
	term.exits(exitUsage, "records free pay", "attempt-id")
	term.ok("records get pay", "state unknown")
	term.ok("records settle pay --status 201 "+term.attemptOf("pay"), "Retries get this response for ", "a later one runs again")
}

func TestACompletedRecordIsFreedOnlyBySayingSo(t *testing.T) {
	term := newTerminal(t)
	claim := term.post("/v1/idempotency/begin", body{"key": "pay", "fingerprint": "f", "method": "POST", "path": "/payments?card=4242"})
	term.post("/v1/idempotency/complete", body{"key": "pay", "token": claim["token"], "response": body{"status": 500}})
	term.ok("records list", "completed 500 POST /payments 1")

	term.exits(exitConflict, "records free pay "+term.attemptOf("pay"))
	term.ok("records free pay --completed " + term.attemptOf("pay"))
	term.exits(exitNotFound, "records get pay")
}
