package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestTheMemoryLimitSplitsNoTransactionOrScript(t *testing.T) {
	t.Parallel()
	value := strings.Repeat("v", 50_000)
	const move = `redis.call('DEL', 'token') redis.call('SET', KEYS[1], ARGV[1]) return redis.call('SET', KEYS[2], ARGV[1])`
	for name, write := range map[string]func(do func(...string) string, a, b string) string{
		"a transaction": func(do func(...string) string, a, b string) string {
			do("MULTI")
			do("SET", a, value)
			do("DEL", "token")
			do("SET", b, value)
			return do("EXEC")
		},
		"a script that deletes first": func(do func(...string) string, a, b string) string {
			return do("EVAL", move, "2", a, b, value)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := &resptest.Client{Addr: testkit.Serve(t, "--memory", "--max-memory", "1MiB").RESP, Timeout: testkit.Timeout}
			defer client.Close()
			do := func(words ...string) string { return testkit.Must(client.Do(words...)) }
			for i := range 100 {
				a, b := fmt.Sprint("a", i), fmt.Sprint("b", i)
				reply := write(do, a, b)
				switch written := do("EXISTS", a, b); {
				case written == ":0" && strings.HasPrefix(reply, "-OOM") && i > 0:
					return
				case written != ":2" || strings.Contains(reply, "OOM"):
					t.Fatalf("write %d answered %s, and left %s of its 2 keys", i, reply, written)
				}
			}
			t.Error("ten times the limit was admitted")
		})
	}
}
