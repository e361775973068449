//go:build unix

package exactlyonce

import (
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"
)

var (
	kills = flag.Int("kills", len(moments)+len(faults), "how often to kill the service")
	seed  = flag.Uint64("seed", 1, "of the faults")
)

func TestEachKeyHasOneRowAndOneAnswer(t *testing.T) {
	t.Parallel()
	r := newRun(t, *seed)
	defer r.report()
	for round := range *kills {
		rivals := 2
		if round < len(moments) {
			rivals = 0 // so that the commit which is held is a loner's
		}
		m, f := r.plan(round, *kills)
		if r.round(m, f, rivals); r.violated() {
			t.Fatalf("seed %d, round %d: %s, %s", *seed, round, m.name, f.name)
		}
	}
	r.auditStore()
	r.auditTable()

	// A run whose kills all missed would pass too.
	for _, side := range []string{cutBefore, cutAfter} {
		if r.counts[side] == 0 {
			t.Errorf("there were no %s", side)
		}
	}
}

func (r *run) report() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, violation := range r.violations {
		r.t.Error(violation)
	}
	r.t.Logf("%6d payments", len(r.answers))
	for _, name := range slices.Sorted(maps.Keys(r.counts)) {
		r.t.Logf("%6d %s", r.counts[name], name)
	}
	if n := len(r.retries); n > 0 {
		slices.Sort(r.retries)
		r.t.Logf("from the service's return to a retry's answer: median %v, 99th percentile %v, worst %v", r.retries[n/2], r.retries[n*99/100], r.retries[n-1])
	}
}

func TestARecordThatDoesNotOutliveItsCommitIsCaught(t *testing.T) {
	t.Parallel()
	r := newRun(t, *seed)
	r.postgres.Query(`
		CREATE FUNCTION expire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.expires_at = now(); RETURN NEW; END';
		CREATE TRIGGER expire BEFORE UPDATE ON penstock_idempotency FOR EACH ROW EXECUTE FUNCTION expire()`)
	r.round(moment{at: commitReply, among: 1}, noFault, 0)
	r.auditTable()
	if !strings.Contains(strings.Join(r.violations, "\n"), "has 2 rows") {
		t.Errorf("no double payment was found, only %q", r.violations)
	}
}
