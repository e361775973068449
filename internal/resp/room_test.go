package resp_test

import (
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestLargeCommandsAndRepliesWaitTheirTurn(t *testing.T) {
	t.Parallel()
	pool, value := inflight.NewPool("test", 1<<20), strings.Repeat("x", 500_000)
	s := serve(t, resp.Config{InFlight: pool})
	s.dial().send("SET page " + value).expect("+OK")
	testkit.Eventually(t, "an empty pool", func() bool { return pool.Read().Used == 0 })

	set := pipeline("SET other " + value)
	stalled := s.dial().write(set[:len(set)-1])
	testkit.Eventually(t, "the stalled command", func() bool { return pool.Read().Used > 500_000 })
	writer, reader := s.dial().write(set[:50_000]), s.dial().send("GET page", "PING")
	s.dial().send("SET small 1", "GET small").expect("+OK", `"1"`)
	writer.expect("-OOM too many large")
	reader.expect("-OOM too many large", "+PONG")

	reader.send("GET page")
	stalled.write(set[len(set)-1:]).expect("+OK")
	reader.expect(`"xxx`)
	testkit.Eventually(t, "an empty pool", func() bool { return pool.Read().Used == 0 })
}

func TestUnreadRepliesAreBoundedInTotal(t *testing.T) {
	t.Parallel()
	pool := inflight.NewPool("test", 4<<20)
	s := serve(t, resp.Config{InFlight: pool})
	s.dial().send("SET page " + strings.Repeat("x", 1<<20)).expect("+OK")
	var deaf []*client
	for range 4 {
		deaf = append(deaf, s.dial().send(strings.Split(strings.Repeat("GET page,", 30), ",")[:30]...))
	}
	testkit.Eventually(t, "a refusal", func() bool { return pool.Read().OverShare > 0 })
	if used := pool.Read().Used; used > 4<<20 {
		t.Errorf("%d bytes are held", used)
	}
	s.dial().send("STRLEN page").expect(":1048576")
	for _, c := range deaf {
		c.Close()
	}
	testkit.Eventually(t, "an empty pool", func() bool { return pool.Read().Used == 0 })
}

func TestMaxSizeLeavesALargeValueAlone(t *testing.T) {
	t.Parallel()
	s := serve(t, resp.Config{})
	s.dial().
		send("FILLPUT page 12345 60000", "FILLGET page 60000 REFRESH MAXSIZE 4", "FILLGET page 60000 REFRESH MAXSIZE 5").
		expect("+OK", `["LARGE" :5]`, `["FILL"`).
		send("IDEM k BEGIN f me 60000", "IDEM k COMPLETE f me 12345", "IDEM.BEGIN k f MAXSIZE 4", "IDEM.BEGIN k f MAXSIZE 5").
		expect(`["acquired"`, ":1", `["LARGE" :5]`, `["completed" "12345"]`)
	if replays := s.node.Stats.Totals().Events[stats.ClaimReplayed]; replays != 1 {
		t.Errorf("%d replays were counted", replays)
	}
}

func TestCallsPassASlowScript(t *testing.T) {
	t.Parallel()
	s := serve(t, resp.Config{})
	listener := s.dial().send("SUBSCRIBE started").expect(`["subscribe"`)

	// Only a call that has passed the script can end its loop.
	script := s.dial().write(resptest.Encode("EVAL", `redis.call('SET', 'mine', 'half'); redis.call('PUBLISH', 'started', '')
		while redis.call('PUBLISH', 'stop', '') == 0 do for i = 1, 1000 do end end
		redis.call('SET', 'mine', 'whole'); return redis.call('GET', 'theirs')`, "0"))
	listener.expect(`["message"`)
	waiter := s.dial().send("GET mine")
	s.dial().send("LIMIT logins 10 60000", "IDEM.BEGIN k f", "SET theirs 1", "SUBSCRIBE stop").expect(":9", `["acquired"`, "+OK", `["subscribe"`)
	script.expect(`"1"`)
	waiter.expect(`"whole"`)
}
