package gate

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

var rewrite = flag.Bool("rewrite", false, "write the test vectors")

// A vector is one step of a story that C# has to tell in the same way.
type vector struct {
	Limits  []core.Limit   `json:"limits,omitempty"` // begin a new story
	Inline  bool           `json:"inline,omitempty"`
	After   int            `json:"after_ms,omitempty"`
	Tenant  string         `json:"tenant,omitempty"`
	Caller  string         `json:"caller,omitempty"`
	Address string         `json:"address,omitempty"`
	Report  *core.Decision `json:"report,omitempty"` // of the store; the other steps are in an outage
	Cost    int64          `json:"cost,omitempty"`
	Tokens  int64          `json:"tokens,omitempty"`
	DryRun  bool           `json:"dry_run,omitempty"`
	Adjust  bool           `json:"adjust,omitempty"`
	Undo    int            `json:"undo_ms,omitempty"` // the age of the charge that the correction takes back
	Decided string         `json:"decided,omitempty"`
}

func TestVectorsAreCurrent(t *testing.T) {
	all := []core.Limit{
		{Name: "fixed", Algorithm: core.FixedWindow, Limit: 9, Period: 5 * time.Second},
		{Name: "sliding", Algorithm: core.SlidingWindow, Limit: 6, Period: 3 * time.Second, Per: core.PerCaller},
		{Name: "bucket", Algorithm: core.TokenBucket, Limit: 3, Burst: 5, Period: 2 * time.Second, Per: core.PerAll},
		{Name: "flight", Algorithm: core.Concurrency, Limit: 2, Period: 2 * time.Second},
		{Name: "daily", Algorithm: core.FixedWindow, Unit: "tokens", Limit: 20, Calendar: core.Day},
		{Name: "trial", Algorithm: core.FixedWindow, Limit: 3, Period: 4 * time.Second, DryRun: true},
		{Name: "login", Algorithm: core.FixedWindow, Limit: 4, Period: time.Second, Per: core.PerAddress, Penalty: 1500 * time.Millisecond},
		{Name: "fading", Algorithm: core.SlidingWindow, Limit: 5, Period: time.Second, Penalty: 700 * time.Millisecond},
		{Name: "drip", Algorithm: core.TokenBucket, Limit: 3, Period: time.Second, Per: core.PerAddress, Penalty: 900 * time.Millisecond},
	}
	var got bytes.Buffer
	for story := range all {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(time.Date(2030, 1, 31, 23, 0, 0, 0, time.UTC)))
			tellStory(t, json.NewEncoder(&got), story, []core.Limit{all[story], all[(story+1)%len(all)]})
		})
	}
	const file = "testdata/outage.jsonl"
	if *rewrite {
		if err := os.WriteFile(file, got.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(file); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("%s is not what the rules give (%v); if they were meant to change, run with -rewrite and make C# agree", file, err)
	}
}

func tellStory(t *testing.T, out *json.Encoder, story int, limits []core.Limit) {
	policy := core.Policy{Name: "p", Limits: limits, DryRun: story == 5, Plans: map[string]core.Plan{"pro": {}, "top": {}, "free": {}}}
	if limits[0].Per != core.PerAll {
		policy.Plans["pro"][limits[0].Name] = core.Patch{Limit: 2 * limits[0].Limit}
		policy.Plans["top"] = core.Plan{limits[0].Name: {Limit: core.Unlimited}}
		policy.Plans["free"] = core.Plan{limits[0].Name: {Limit: core.NoAllowance}}
	}
	store, err := engine.Open("", engine.WithPolicies(policy), engine.WithTenants(
		core.Tenant{Name: "pro", Plan: "pro"}, core.Tenant{Name: "banned", Blocked: true}, core.Tenant{Name: "staff", Exempt: true},
		core.Tenant{Name: "top", Plan: "top"}, core.Tenant{Name: "free", Plan: "free"}))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	random, memory, inline := rand.New(rand.NewPCG(uint64(story), 0)), NewMemory(), story == 3
	tenants := []string{"banned", "staff", "free", "pro", "top", "a", "a", "a", "pro", "a", ""}
	for step := range 55 {
		v := vector{After: random.IntN(400), Tenant: tenants[step%len(tenants)], Caller: []string{"", "c"}[random.IntN(2)]}
		v.Address = []string{"192.0.2.1", "192.0.2.1", "192.0.2.2"}[random.IntN(3)]
		subject := core.Subject{Policy: "p", Tenant: v.Tenant, Caller: v.Caller, Address: v.Address}
		if inline {
			subject.Limits = limits
		}
		if step == 0 {
			v.Limits, v.Inline = limits, inline
		}
		time.Sleep(time.Duration(v.After) * time.Millisecond)
		v.Cost, v.Tokens, v.DryRun, v.Adjust = []int64{0, 1, 2, 3, 3, 30}[random.IntN(6)], random.Int64N(6), random.IntN(6) == 0, step%5 == 4
		switch charge := (core.Charge{Cost: v.Cost, Units: map[string]int64{"tokens": v.Tokens}, DryRun: v.DryRun}); {
		case step < 10:
			d, err := store.Check(t.Context(), subject, core.Charge{Cost: 2, Units: charge.Units})
			if err != nil {
				t.Fatal(err)
			}
			d.Permit, v.Report = 0, &d
			memory.Note(&subject, &d)
		case v.Adjust:
			v.Cost = v.Cost%30 - 2
			var undo int64
			if v.Undo = []int{0, 1, 600, 1500}[random.IntN(4)]; v.Undo > 0 {
				v.Cost, undo = -2, memory.now()-int64(v.Undo)
			}
			memory.Adjust(&subject, core.Charge{Cost: v.Cost, Units: charge.Units, Undo: undo})
		default:
			v.Decided = summary(memory.tally(&subject, nil).check(charge, admit))
		}
		if err := out.Encode(v); err != nil {
			t.Fatal(err)
		}
	}
}

func summary(d core.Decision, err error) string {
	if err != nil {
		return "invalid"
	}
	text := fmt.Sprintf("%s %d %d %d %d by:%s", d.Outcome, d.Remaining, d.RetryAfter.Milliseconds(), d.Reset.Milliseconds(),
		d.PermitTTL.Milliseconds(), limit.Refuser(d.Limits))
	for _, s := range d.Limits {
		text += fmt.Sprintf(", %s %d %d %d %d", s.Name, s.Limit, s.Remaining, s.RetryAfter.Milliseconds(), s.Reset.Milliseconds())
	}
	return text
}
