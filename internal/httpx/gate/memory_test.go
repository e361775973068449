package gate

import (
	"strconv"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func report(limit, remaining int64) *core.Decision {
	return &core.Decision{Outcome: core.Allowed, Limits: []core.Status{
		{Name: "hourly", Algorithm: core.FixedWindow, Limit: limit, Period: time.Hour, Remaining: remaining, Reset: time.Hour},
	}}
}

func TestAFloodDisplacesOnlyItself(t *testing.T) {
	for _, limit := range []int64{1, 10} { // under the first, each of the flood is spent too
		m := NewMemory()
		subject := func(tenant string) *core.Subject { return &core.Subject{Policy: "api", Tenant: tenant} }
		m.Note(subject("banned"), &core.Decision{Outcome: core.Blocked})
		for n := range 500 {
			m.Note(subject("spent"+strconv.Itoa(n)), report(limit, 0))
		}
		for n := range shards * shardSize * 9 / 8 {
			m.Note(subject(strconv.Itoa(n)), report(limit, limit-1))
		}

		for i := range m.counters.shards {
			if n := len(m.counters.shards[i].entries); n > shardSize {
				t.Fatalf("a shard has %d counters", n)
			}
		}
		want := map[string]core.Outcome{"banned": core.Blocked, "newcomer": core.Allowed}
		for n := range 500 {
			want["spent"+strconv.Itoa(n)] = core.Refused
		}
		for tenant, outcome := range want {
			if d, err := m.Check(subject(tenant), core.Charge{}); err != nil || d.Outcome != outcome {
				t.Fatalf("limit %d: %s is %s, %v; want %s", limit, tenant, d.Outcome, err, outcome)
			}
		}
	}
}

func TestALaterReportReplacesTheStanding(t *testing.T) {
	m, subject := NewMemory(), &core.Subject{Policy: "api", Tenant: "acme"}
	m.Note(subject, &core.Decision{Outcome: core.Blocked})
	m.Note(subject, report(10, 9))
	if d, err := m.Check(subject, core.Charge{}); err != nil || d.Outcome != core.Allowed || d.Remaining != 8 {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestAnOvertakenReplyDoesNotRefill(t *testing.T) {
	m, subject := NewMemory(), &core.Subject{Policy: "api", Tenant: "acme"}
	asked := m.now() - 1
	m.note(subject, report(10, 0), asked)
	m.note(subject, report(10, 1), asked)
	if d, _ := m.Peek(subject, core.Charge{}); d.Outcome != core.Refused {
		t.Errorf("got %+v", d)
	}
}

func TestNotingAKnownClientAllocatesNothing(t *testing.T) {
	m, subject, d := NewMemory(), &core.Subject{Policy: "api", Tenant: "acme"}, report(10, 5)
	if n := testing.AllocsPerRun(100, func() { m.Note(subject, d) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
