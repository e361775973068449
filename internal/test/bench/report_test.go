package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func measured(r row, pairs ...[2]float64) string {
	res := result{row: r}
	for _, pair := range pairs {
		for who, value := range pair {
			res.samples[who] = append(res.samples[who], sample{value: value})
		}
	}
	return res.line()
}

func TestRatiosArePairedByRound(t *testing.T) {
	pairs := [][2]float64{{400, 100}, {100, 50}, {900, 300}}
	if got := measured(row{unit: perSecond, target: 3}, pairs...); !strings.Contains(got, "**3.00** (2.00–4.00) | 3 |") {
		t.Errorf("a rate gave %s", got)
	}
	if got := measured(row{unit: nanoseconds, target: 1}, pairs...); !strings.Contains(got, "**0.33** (0.25–0.50) | 1 **missed** |") {
		t.Errorf("a time gave %s", got)
	}
}

func TestWorseP99MissesATargetThatAsksForIt(t *testing.T) {
	for ours, want := range map[time.Duration]string{2: "1.1, p99 no worse", 3: "1.1, p99 no worse **missed**"} {
		res := result{row{target: 1.1, p99: true}, [2][]sample{{{value: 2, p99: ours}}, {{value: 1, p99: 2}}}}
		if got := res.verdict(); got != want {
			t.Errorf("a p99 of %v beside 2ns gave %q", ours, got)
		}
	}
}

func TestWrongArgumentsAreRefusedBeforeMeasuring(t *testing.T) {
	for want, args := range map[string][]string{
		`"LIMIT" is no flag`:   {"LIMIT", "-rounds", "1"},
		`"service" is no flag`: {serviceCommand},
		"-write: the page":     {"-write", t.TempDir(), "-records", "1000"},
		"-rows: ":              {"-rows", "("},
		"-skip: ":              {"-skip", "("},
		"nothing to measure":   {"-rows", "Cached", "-skip", "page"},
		"-write: ":             {"-write", t.TempDir()},
	} {
		if err := run(t.Context(), args); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave %v", args, err)
		}
	}
}

func TestDocsKeepTheRowsThatWereNotMeasured(t *testing.T) {
	dir, rows := t.TempDir(), allRows()
	path := filepath.Join(dir, "performance.md")
	if err := os.WriteFile(path, []byte("Before\n\n"+tableHeader+"\nAfter\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	kept, replaced := measured(rows[1], [2]float64{2, 1}), measured(rows[0], [2]float64{5, 1})
	for _, lines := range [][]string{{kept, measured(rows[0], [2]float64{1, 1})}, {replaced}} {
		if err := updateDocs(dir, lines); err != nil {
			t.Fatal(err)
		}
	}
	page, _ := os.ReadFile(path)
	if want := "Before\n\n" + tableHeader + replaced + "\n" + kept + "\n\nAfter\n"; string(page) != want {
		t.Errorf("the page is:\n%s", page)
	}
	if svg, _ := os.ReadFile(filepath.Join(dir, "performance.svg")); !strings.Contains(string(svg), ">5.00×<") || strings.Contains(string(svg), "%!") {
		t.Errorf("the chart is:\n%s", svg)
	}
}
