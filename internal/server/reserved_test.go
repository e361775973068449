package server_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestNoKeyThatAClientNamesReachesBillingOrRevocations(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml",
		"policies: {api: {meter: true, limits: [{name: credit, algorithm: balance}]}}"))
	client := &resptest.Client{Addr: server.RESP, Timeout: testkit.Timeout}
	defer client.Close()
	do := func(command string) string { return testkit.Must(client.Do(strings.Fields(command)...)) }
	refused := func(keys []string, commands ...string) {
		t.Helper()
		for _, key := range keys {
			for _, command := range commands {
				if reply := do(fmt.Sprintf(command, key)); !strings.HasPrefix(reply, "-WRONGTYPE") {
					t.Errorf("%s: got %s", fmt.Sprintf(command, key), reply)
				}
			}
		}
	}

	digest := fmt.Sprintf("%x", sha256.Sum256([]byte("secret")))
	for _, command := range []string{
		"APIKEY.CREATE acme ci SHA256 " + digest, "POLICY.CREDIT api acme credit 9 invoice", "POLICY.CHECK api TENANT acme",
		"REVOKE.TOKEN j", "REVOKE.SUBJECT ada", "JOB.ADD mail hello KEY k", "APPEND penstock:keyring:shop xml", "SET mine v",
	} {
		if reply := do(command); strings.HasPrefix(reply, "-") {
			t.Fatalf("%s: got %s", command, reply)
		}
	}
	state := func() string {
		return do("APIKEY.LIST acme 9") + do("POLICY.METERS") + do("REVOKE.CHECK ID j") + do("REVOKE.CHECK SUBJECT ada") +
			do("JOB.ADD mail hello KEY k") + do("GET penstock:keyring:shop")
	}
	before := state()

	billing := strings.FieldsFunc(do("KEYS penstock:apikey:*")+do("KEYS penstock:meter:*"), func(c rune) bool { return strings.ContainsRune(`[]" `, c) })
	if len(billing) != 5 {
		t.Fatalf("the keys are %q", billing)
	}
	billing = append(billing, "penstock:meter:{acme}:api:2099-01", "penstock:balance:{new}:api:credit")
	changes := []string{"FILLPUT %s v 3600000", "INVALIDATE KEY %s"}
	refused(billing, "LIMIT %s 5 3600000", "LIMIT %s 5 3600000 WAIT 1", "ONCE %s 3600000", "LEASE %s 3600000", "IDEM.BEGIN %s f")
	refused(billing, changes...)
	refused(billing, "EXPIRE %s 1", "COPY mine %s REPLACE", "RENAME %s other", "SET %s v", "DEL %s")
	refused([]string{"blacklist:j", "blacklist-subject:ada", "penstock:jobs:{mail}:key:k", "penstock:keyring:shop"}, changes...)
	if after := state(); after != before {
		t.Errorf("the state went from %s to %s", before, after)
	}

	// A program's own strings and entries stay its own, whatever their names.
	for _, command := range []string{"INVALIDATE KEY mine", "FILLPUT blacklist:domains v 3600000", "INVALIDATE KEY blacklist:domains"} {
		if reply := do(command); reply != "+OK" {
			t.Errorf("%s: got %s", command, reply)
		}
	}
}

// Clients trust a cached key for as long as the version stays the same.
func TestTheVersionOfAPIKeysNeverOutlivesThem(t *testing.T) {
	t.Parallel()
	for _, store := range [][]string{{"--memory"}, {"--backend", testkit.StartValkey(t).URL + "?timeout=30s"}} {
		client := &resptest.Client{Addr: testkit.Serve(t, store...).RESP, Timeout: testkit.Timeout}
		defer client.Close()
		do := func(command string) string { return testkit.Must(client.Do(strings.Fields(command)...)) }
		seen := map[string]bool{}
		for _, command := range []string{"APIKEY.CREATE acme a", "FLUSHALL EVERYTHING", "PING", "APIKEY.CREATE acme b", "FLUSHDB EVERYTHING", "APIKEY.CREATE acme c"} {
			do(command)
			version := do("APIKEY.VERSION")
			if seen[version] {
				t.Errorf("%s: the version is %s again after %s", store, version, command)
			}
			seen[version] = true
		}
		before := do("APIKEY.VERSION")
		do("APIKEY.CREATE acme d")
		do("FLUSHALL")
		if after := do("APIKEY.VERSION"); after != before {
			t.Errorf("%s: the version went from %s to %s, though no key ended", store, before, after)
		}
	}
}
