package policy_test

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

var prepaid = core.Limit{Name: "credit", Algorithm: core.Balance}

func topUp(id string, amount int64) core.Credit {
	return core.Credit{Policy: "api", Name: "credit", Tenant: "acme", Amount: amount, ID: id}
}

func (r *rig) credit(id string, amount int64, want core.Credited) {
	r.t.Helper()
	if got, err := r.Credit(r.t.Context(), topUp(id, amount)); err != nil || got != want {
		r.t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

// alerted requires the thresholds of the alerts that have been queued since the last call.
func (r *rig) alerted(want ...string) {
	r.t.Helper()
	synctest.Wait()
	jobs, err := r.FetchJobs(r.t.Context(), core.AlertQueue, core.Fetch{Worker: "test", Count: 100})
	r.must(err)
	var got []string
	for _, job := range jobs {
		var alert core.Alert
		r.must(json.Unmarshal(job.Payload, &alert))
		got = append(got, alert.Data.Threshold)
		_, err := r.AckJobs(r.t.Context(), core.AlertQueue, job.Receipt)
		r.must(err)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("got alerts for %q, want %q", got, want)
	}
}

func TestABalanceIsSpentWithTheOtherLimits(t *testing.T) {
	r := newRig(t, hourly("rate", 8, ""), prepaid)
	if d := r.expect(acme, one, core.OutOfCredit, 0); d.RetryAfter != 0 {
		t.Errorf("a wait of %v is promised", d.RetryAfter)
	}
	r.credit("a", 5, core.Credited{Balance: 5})
	r.expect(acme, cost(6), core.OutOfCredit, 5)
	d := r.expect(acme, cost(5), core.Allowed, 0)
	r.expect(acme, cost(4), core.OutOfCredit, 0) // the rate has no room either, but waiting would not help
	r.credit("b", 10, core.Credited{Balance: 10})
	r.expect(acme, cost(4), core.Refused, 3)
	r.used(acme, 5, 5)

	r.must(r.Adjust(t.Context(), acme, cost(12)))
	r.credit("a", 5, core.Credited{Balance: -2, Duplicate: true})
	r.must(r.Adjust(t.Context(), acme, core.Charge{Cost: -100, Undo: d.At}))
	r.credit("a", 5, core.Credited{Balance: 15, Duplicate: true}) // no more than was paid
}

func TestABalanceOutlastsTimeResetsAndChanges(t *testing.T) {
	r := newRig(t, prepaid)
	r.credit("a", 5, core.Credited{Balance: 5})
	r.expect(acme, cost(2), core.Allowed, 3)
	r.must(r.Reset(t.Context(), acme))
	r.fails(r.Reset(t.Context(), acme, "credit"), core.ErrInvalid)
	r.setPolicy(core.Policy{Name: "api", Limits: []core.Limit{hourly("credit", 9, "")}})
	r.expect(acme, one, core.Allowed, 8)
	r.setPolicy(core.Policy{Name: "api", Limits: []core.Limit{prepaid}})
	r.advance(50 * 365 * 24 * time.Hour)
	r.credit("a", 5, core.Credited{Balance: 3, Duplicate: true})

	other := topUp("c", 1)
	other.Name = "rate"
	for _, wrong := range []core.Credit{topUp("a", 6), topUp("", 1), topUp("b", 0), topUp("b", -1), topUp("b", core.MaxCount), other} {
		_, err := r.Credit(t.Context(), wrong)
		r.fails(err, core.ErrInvalid)
	}
	r.fails(r.checkErr(core.Subject{Policy: "api", Tenant: "acme", Limits: []core.Limit{prepaid}}, one), core.ErrInvalid)
	r.expect(acme, one, core.Allowed, 2)
	if d, err := r.Namespace("other").Check(t.Context(), acme, one); err != nil || d.Outcome != core.OutOfCredit {
		t.Errorf("another namespace got %+v, %v", d, err)
	}
}

func TestRacingCreditsAndChargesAddUp(t *testing.T) {
	r := newRig(t, prepaid)
	var allowed atomic.Int64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range 100 {
				_, err := r.Credit(t.Context(), topUp(string(rune('a'+i%10)), 7))
				d, checkErr := r.Check(t.Context(), acme, one)
				if err != nil || checkErr != nil {
					t.Error(err, checkErr)
				} else if d.Allowed() {
					allowed.Add(1)
				}
			}
		})
	}
	callers.Wait()
	if allowed.Load() != 70 {
		t.Errorf("credits of 70 paid for %d", allowed.Load())
	}
}

func TestAThresholdAlertsOnceInAPeriod(t *testing.T) {
	const day = 24 * time.Hour
	for _, l := range []core.Limit{
		{Period: day}, {Calendar: core.Day}, {Algorithm: core.SlidingWindow, Period: day}, {Algorithm: core.TokenBucket, Period: day},
	} {
		synctest.Test(t, func(t *testing.T) {
			l.Name, l.Limit, l.NotifyAt = "quota", 11, "80%, 100%"
			r := newRig(t, l)
			r.expect(acme, cost(8), core.Allowed, 3)
			r.alerted()
			r.expect(acme, one, core.Allowed, 2)
			r.alerted("80%")
			r.must(r.Adjust(t.Context(), acme, cost(-5)))
			r.expect(acme, cost(5), core.Allowed, 2)
			r.alerted()
			r.must(r.Adjust(t.Context(), acme, cost(2)))
			r.expect(acme, one, core.Refused, 0)
			r.alerted("100%")
			r.expect(as("globex", ""), cost(9), core.Allowed, 2)
			r.alerted("80%")
			r.advance(2 * day)
			r.expect(acme, cost(11), core.Allowed, 0)
			r.alerted("80%", "100%")
		})
	}
}

func TestARefusalAlertsWhatUseCannotReach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, core.Limit{Name: "quota", Limit: 100, Period: time.Hour, NotifyAt: "80%,100%"})
		r.expect(acme, cost(30), core.Allowed, 70)
		r.expect(acme, cost(90), core.Refused, 70) // one large request shows nothing
		r.alerted()
		r.expect(acme, cost(60), core.Allowed, 10)
		r.alerted("80%")
		r.expect(acme, cost(30), core.Refused, 10)
		r.alerted("100%")
		r.expect(acme, cost(30), core.Refused, 10)
		r.expect(acme, cost(10), core.Allowed, 0)
		r.alerted()

		r = newRig(t, core.Limit{Name: "credit", Algorithm: core.Balance, NotifyAt: "0"})
		r.credit("a", 10, core.Credited{Balance: 10})
		r.expect(acme, cost(7), core.Allowed, 3)
		r.expect(acme, cost(7), core.OutOfCredit, 3)
		r.alerted("0")
	})
}

func TestWhatPassedWithoutACheckIsPaidForOnce(t *testing.T) {
	r := newRig(t, hourly("rate", 8, ""), prepaid)
	r.credit("a", 5, core.Credited{Balance: 5})
	report := core.Charge{Cost: 3, ID: "sum", Admitted: 1}
	r.must(r.Adjust(t.Context(), acme, report))
	r.must(r.Adjust(t.Context(), acme, report))
	report.ID, report.MeterOnly = "dry", true
	r.must(r.Adjust(t.Context(), acme, report))
	r.used(acme, 0, 3)
}

func TestACreditRenewsTheThresholdsThatItPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, core.Limit{Name: "credit", Algorithm: core.Balance, NotifyAt: "10,0"})
		r.expect(acme, one, core.OutOfCredit, 0)
		r.credit("a", 20, core.Credited{Balance: 20})
		r.expect(acme, cost(9), core.Allowed, 11)
		r.alerted()
		r.expect(acme, cost(11), core.Allowed, 0)
		r.alerted("10", "0")
		r.credit("b", 10, core.Credited{Balance: 10})
		r.expect(acme, cost(10), core.Allowed, 0)
		r.alerted("0")
		r.credit("c", 11, core.Credited{Balance: 11})
		r.expect(acme, one, core.Allowed, 10)
		r.alerted("10")
	})
}

func TestAnAlertOutlivesAStopBeforeItIsQueued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, l := node.Config{Dir: t.TempDir()}, core.Limit{Name: "quota", Limit: 1, Period: time.Second, NotifyAt: "100%"}
		r := openRig(t, cfg, l)
		r.node.Alerts.Close()
		r.expect(acme, one, core.Allowed, 0)
		r.advance(time.Hour)
		r.alerted()
		r.must(r.node.Close())

		openRig(t, cfg, l).alerted("100%")
	})
}

func TestWhatABalanceOrThresholdMayNotHave(t *testing.T) {
	for field, p := range map[string]core.Policy{
		"limit":       {Limits: []core.Limit{{Name: "a", Algorithm: core.Balance, Limit: 5}}},
		"period":      {Limits: []core.Limit{{Name: "a", Algorithm: core.Balance, Period: time.Hour}}},
		"per":         {Limits: []core.Limit{{Name: "a", Algorithm: core.Balance, Per: core.PerCaller}}},
		"plans":       {Limits: []core.Limit{prepaid}, Plans: map[string]core.Plan{"pro": {"credit": {Limit: 5}}}},
		"amounts":     {Limits: []core.Limit{{Name: "a", Algorithm: core.Balance, NotifyAt: "80%"}}},
		"percentages": {Limits: []core.Limit{{Name: "a", Limit: 5, Period: time.Hour, NotifyAt: "80"}}},
		"twice":       {Limits: []core.Limit{{Name: "a", Limit: 5, Period: time.Hour, NotifyAt: "80%,80%"}}},
	} {
		p.Name = "api"
		if err := p.Validate(); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want an error about %s", err, field)
		}
	}
}
