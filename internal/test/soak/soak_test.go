//go:build linux

package soak

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var duration = flag.Duration("duration", 0, "of the soak; without it, the traffic only runs for a moment")

const (
	mebibyte     = 1 << 20
	minSnapshots = 4
)

// A sample is the figures of a server at one moment, by name.
type sample map[string]float64

func (s sample) String() string {
	var figures []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		figures = append(figures, fmt.Sprintf("%s %.1f", name, s[name]))
	}
	return strings.Join(figures, ", ")
}

// slack is what each figure may grow by, on top of a share for noise.
var slack = sample{"resident MiB": 4, "data MiB": 1, "disk MiB": 4, "keys": 100, "goroutines": 4, "open files": 4}

const noise = 0.1

func TestSoak(t *testing.T) {
	server := testkit.Serve(t)
	ctx, stop := context.WithTimeout(t.Context(), max(*duration, time.Second))
	defer stop()
	calls := startTraffic(ctx, t, server)

	info := &resptest.Client{Addr: server.RESP, Timeout: testkit.Timeout}
	defer info.Close()
	var samples []sample
	for ticks := time.Tick(time.Second); ctx.Err() == nil && !t.Failed(); <-ticks {
		if samples = append(samples, measure(t, info, server.Dir)); len(samples)%60 == 0 {
			t.Logf("minute %d: %v", len(samples)/60, samples[len(samples)-1])
		}
	}
	stop()
	t.Logf("rounds of traffic: %v", calls())
	server.Stop()
	if *duration == 0 || t.Failed() {
		return
	}

	// A snapshot has the number of the log after it, and logs count from 1.
	if snapshots := lastSnapshot(server.Dir) - 1; snapshots < minSnapshots {
		t.Errorf("%d snapshots, want at least %d: the run was too short to tell", snapshots, minSnapshots)
	} else {
		t.Logf("%d snapshots", snapshots)
	}
	for _, name := range slices.Sorted(maps.Keys(slack)) {
		before, after, grew := trend(samples, name)
		if t.Logf("%-12s %9.1f, then %9.1f", name, before, after); grew {
			t.Errorf("%s grew", name)
		}
	}
}

// trend leaves out the first quarter as warm-up and compares the halves of the
// rest. Memory and disk are saw teeth, so it takes each half's 90th percentile.
func trend(samples []sample, name string) (before, after float64, grew bool) {
	high := func(part []sample) float64 {
		var values []float64
		for _, s := range part {
			values = append(values, s[name])
		}
		slices.Sort(values)
		return values[len(values)*9/10]
	}
	steady := samples[len(samples)/4:]
	before, after = high(steady[:len(steady)/2]), high(steady[len(steady)/2:])
	return before, after, after > before*(1+noise)+slack[name]
}

func TestTrendTellsALeakFromASawTooth(t *testing.T) {
	for perSecond, want := range map[float64]bool{0: false, 0.05: true} {
		var samples []sample
		for second := range 1200 {
			warm := min(second, 60)
			samples = append(samples, sample{"disk MiB": float64(warm/4+second%150*64/150) + perSecond*float64(second)})
		}
		if before, after, grew := trend(samples, "disk MiB"); grew != want {
			t.Errorf("leaking %v MiB a second: from %v to %v, grew = %t", perSecond, before, after, grew)
		}
	}
}

func measure(t *testing.T, client *resptest.Client, dir string) sample {
	t.Helper()
	info := resptest.Fields(testkit.Must(client.Do("INFO")))[0]
	proc := fmt.Sprintf("/proc/%.0f/", figure(t, info, "process_id:"))
	s := sample{
		"resident MiB": figure(t, string(testkit.Must(os.ReadFile(proc+"status"))), "VmRSS:") / 1024,
		"data MiB":     figure(t, info, "used_memory:") / mebibyte,
		"keys":         figure(t, testkit.Must(client.Do("DBSIZE")), ":"),
		"goroutines":   figure(t, info, "goroutines:"),
		"open files":   float64(len(testkit.Must(os.ReadDir(proc + "fd")))),
	}
	for _, entry := range testkit.Must(os.ReadDir(dir)) {
		if file, err := entry.Info(); err == nil { // or else a snapshot has just replaced it
			s["disk MiB"] += float64(file.Size()) / mebibyte
		}
	}
	return s
}

// figure returns the number that follows label.
func figure(t *testing.T, text, label string) (n float64) {
	t.Helper()
	_, rest, _ := strings.Cut(text, label)
	if _, err := fmt.Sscan(rest, &n); err != nil {
		t.Fatalf("no %s in %q", label, text)
	}
	return n
}

func lastSnapshot(dir string) (number int64) {
	for _, entry := range testkit.Must(os.ReadDir(dir)) {
		if digits, ok := strings.CutSuffix(entry.Name(), ".snapshot"); ok {
			number = testkit.Must(strconv.ParseInt(digits, 16, 64))
		}
	}
	return number
}
