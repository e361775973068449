package server_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A write makes one change to key. It returns a check that the change is still
// there, or nil if the server acknowledged nothing.
type write func(key string) (verify func(restClient, respClient))

func TestKillUnderLoadLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	const rounds, writesEach = 3, 25
	s := testkit.Serve(t)
	var (
		mu     sync.Mutex
		checks []func(restClient, respClient)
	)
	for round := range rounds {
		rest := newREST(t, s, nil)
		var writers []write
		for range 3 {
			writers = append(writers, writeRecord(rest), writeLease(rest), writeString(newRESP(t, s, nil)))
		}
		var busy atomic.Int64 // writers that have done their share, and go on until the kill
		var wg sync.WaitGroup
		for w, write := range writers {
			wg.Go(func() {
				for i := 0; ; i++ {
					verify := write(fmt.Sprintf("key-%d-%d-%d.", round, w, i))
					if verify == nil {
						return
					}
					mu.Lock()
					checks = append(checks, verify)
					mu.Unlock()
					if i == writesEach {
						busy.Add(1)
					}
				}
			})
		}
		testkit.Eventually(t, "the load", func() bool { return int(busy.Load()) == len(writers) })
		s.Kill()
		wg.Wait()
		s.Restart()
	}

	rest, resp := newREST(t, s, nil), newRESP(t, s, nil)
	for _, verify := range checks {
		verify(rest, resp)
	}
	t.Logf("found %d acknowledged writes after %d kills", len(checks), rounds)
}

func writeRecord(c restClient) write {
	const begin = `{"key": %q, "fingerprint": "f"}`
	return func(key string) func(restClient, respClient) {
		claim, err := c.try("POST /v1/idempotency/begin", begin, key)
		if err != nil || claim.State != "acquired" {
			return nil
		}
		done, err := c.try("POST /v1/idempotency/complete",
			`{"key": %[1]q, "token": %[2]q, "response": {"status": 201, "body": %[1]q}}`, key, claim.Token)
		completed := err == nil && done.Status == http.StatusNoContent
		return func(c restClient, _ respClient) {
			retry := c.call(200, "POST /v1/idempotency/begin", begin, key)
			if retry.State == "acquired" || completed && retry.Response.Body != key {
				c.t.Errorf("record %s (completed: %t) is now %+v", key, completed, retry)
			}
		}
	}
}

func writeLease(c restClient) write {
	return func(key string) func(restClient, respClient) {
		lease, err := c.try("POST /v1/leases/acquire", `{"key": %q, "ttl_ms": 3600000}`, key)
		if err != nil || lease.Token == "" {
			return nil
		}
		return func(_ restClient, c respClient) {
			c.call(fmt.Sprintf("LEASE %s 1000", key), "$-1")
		}
	}
}

func writeString(c respClient) write {
	return func(key string) func(restClient, respClient) {
		if reply, err := c.try("SET " + key + " " + key); err != nil || reply != "+OK" {
			return nil
		}
		return func(_ restClient, c respClient) { c.call("GET "+key, key) }
	}
}
