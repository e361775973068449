package limit_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

var rewrite = flag.Bool("rewrite", false, "write the answers into the scripts")

// TestScripts runs testdata/*.txt. Each line is a comment, or a step with its
// answer after " -> ":
//
//	new                            forget the counter and set both clocks to 0
//	rule ALGORITHM CAPACITY PERIOD [REFILL]
//	at MS, jump MS                 move both clocks to MS; move the wall clock by MS
//	take N, add N                  charge if it fits; charge regardless
//	release TOKEN, totals
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { runScript(t, path) })
	}
}

func runScript(t *testing.T, path string) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var w world
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		if line == "" || line[0] == '#' {
			continue
		}
		step, want, _ := strings.Cut(line, " -> ")
		got := w.step(t, strings.Fields(step))
		if got != want && !*rewrite {
			t.Errorf("line %d: %s -> %s, want %s", i+1, step, got, want)
		}
		lines[i] = strings.TrimSuffix(step+" -> "+got, " -> ")
	}
	if *rewrite {
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

type world struct {
	rule    limit.Rule
	time    limit.Time
	counter limit.Counter
	totals  []limit.Total
	token   core.Token
}

func (w *world) step(t *testing.T, words []string) string {
	number := func(i int) int64 {
		n, err := strconv.ParseInt(words[min(i, len(words)-1)], 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	switch words[0] {
	case "new":
		*w = world{}
	case "rule":
		algorithms := map[string]limit.Algorithm{
			"fixed": limit.Fixed, "sliding": limit.Sliding, "bucket": limit.Bucket,
			"calendar": limit.Calendar, "concurrent": limit.Concurrent,
		}
		w.rule = limit.Rule{Algorithm: algorithms[words[1]], Capacity: number(2), Period: number(3), Refill: number(2)}
		if len(words) > 4 {
			w.rule.Refill = number(4)
		}
	case "at":
		w.time = limit.Time{Now: number(1), Wall: w.time.Wall + number(1) - w.time.Now}
	case "jump":
		w.time.Wall += number(1)
	case "take":
		return w.take(number(1))
	case "add":
		w.advance()
		w.counter.Add(number(1))
		return fmt.Sprint("used ", w.counter.InUse(w.time))
	case "release":
		w.advance()
		return fmt.Sprint(w.counter.Release(core.Token(number(1))))
	case "totals":
		w.advance()
		var parts []string
		for _, total := range w.totals {
			parts = append(parts, fmt.Sprintf("%d from %d", total.Used, total.Start))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	default:
		t.Fatalf("unknown step %q", words[0])
	}
	return ""
}

// advance takes calendar periods to be multiples of the rule's period, and keeps three totals.
func (w *world) advance() {
	w.rule.Start = w.time.Wall - w.time.Wall%w.rule.Period
	if w.rule.Algorithm == limit.Calendar && w.counter.Over(w.time) {
		w.totals = w.counter.Turn(w.rule, w.time, w.totals, 3)
	}
	w.counter.Advance(w.rule, w.time)
}

func (w *world) take(cost int64) string {
	w.advance()
	c := &w.counter
	if wait := c.Wait(w.rule, w.time, cost); wait > 0 {
		return fmt.Sprint("wait ", wait)
	}
	if w.rule.Algorithm == limit.Concurrent {
		w.token++
		c.Hold(w.rule, w.time, w.token)
	} else {
		c.Add(cost)
	}
	return fmt.Sprintf("left %d, whole in %d, expires at %d",
		c.Remaining(w.rule, w.time), c.Reset(w.rule, w.time), c.Expires(w.rule, w.time))
}
