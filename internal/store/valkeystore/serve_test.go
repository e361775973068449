package valkeystore_test

import (
	"bufio"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// converse sends commands as one pipeline and returns their replies.
func converse(t *testing.T, s *testkit.Server, commands ...string) []string {
	t.Helper()
	conn := must(net.Dial("tcp", s.RESP))(t)
	defer conn.Close()
	testkit.NoError(t, conn.SetDeadline(time.Now().Add(testkit.Timeout)))
	must(conn.Write([]byte(strings.Join(commands, "\r\n") + "\r\n")))(t)
	in, replies := bufio.NewReader(conn), make([]string, len(commands))
	for i := range replies {
		replies[i] = must(resptest.Read(in))(t)
	}
	return replies
}

// The embedded back end is the oracle.
func TestPipelineAnswersAsEmbedded(t *testing.T) {
	commands := strings.Split(strings.Repeat("LIMIT hot 290 3600000;", 300)+`LIMIT a 2 3600000;LIMIT b 2 3600000;LIMIT a x 1;`+
		`LIMIT a 2 3600000;NOSUCH;LIMIT a 2 3600000;DEL a b hot;LIMIT a 2 3600000;POLICY.CHECK missing;ONCE o 3600000;ONCE o 3600000;`+
		`SELECT 2;ONCE o 3600000;DBSIZE;SELECT 0;TYPE o;GET o;LIMIT o 1 1;`+
		`MSET x 1 y 2 z 3;MSETNX z 0 w 0;MGET x y z w;INCRBY x 41;APPEND x !;SETRANGE y 3 abc;STRLEN y;GETRANGE y 3 5;`+
		`EXPIRE x 100000;RENAME x moved;RENAMENX moved z;RENAME nothing z;GET moved;PERSIST moved;TTL moved;TTL x;`+
		`COPY moved z;COPY moved z REPLACE;GET z;KEYS mov*;DBSIZE;DEL y z nothing;EXISTS y z moved;`+
		`FILLPUT page v 3600000 TAG t;FILLGET page 1000 PEEK;RENAME page other;GET other;INVALIDATE TAG t;GET other;KEYS oth*;`+
		`REVOKE.CHECK ID j SUBJECT s;REVOKE.TOKEN j;REVOKE.CHECK ID j SUBJECT s;REVOKE.SUBJECT s;REVOKE.CHECK ID k SUBJECT s;`+
		`JOB.DEPTH q;JOB.FETCH q w WAIT 1;JOB.DEAD q;JOB.QUEUES;FLUSHDB EVERYTHING;DBSIZE;RANDOMKEY;SELECT 2;RANDOMKEY;FLUSHALL EVERYTHING;DBSIZE;HELLO 4;PING`, ";")
	want := converse(t, testkit.Serve(t, "--memory"), commands...)
	onBoth(t, func(t *testing.T, v *testkit.Valkey) {
		s := testkit.Serve(t, "--backend", private(v))
		for i, got := range converse(t, s, commands...) {
			if got != want[i] {
				t.Errorf("%s: got %s, want %s", commands[i], got, want[i])
			}
		}

		refused := converse(t, s, "HSET h f v", `EVAL "return 1" 0`, "MOVE k 1", "COPY k l DB 1", "MULTI", "SET k v", "EXEC", "EXISTS k")
		for _, i := range []int{0, 1, 2, 3, 6} {
			equal(t, refused[i]+" naming the way out", strings.Contains(refused[i], "send them to Valkey itself"), true)
		}
		equal(t, "a write of the refused transaction", refused[7], converse(t, s, "EXISTS nothing")[0])

		converse(t, s, "JOB.ADD q job KEY k", "JOB.ADD other job")
		flushed := converse(t, s, "JOB.DEPTH q", "FLUSHDB EVERYTHING", "JOB.DEPTH q", "JOB.DEPTH never")
		equal(t, "a flush emptying the queue", flushed[0] != flushed[2] && flushed[2] == flushed[3], true)
		s.Stop()
	})
}
