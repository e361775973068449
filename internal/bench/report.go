package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const tableHeader = `| Work | Beside | Ratio (range) | Target | Penstock / peer | p99, ms | Server CPU per operation, µs | Load generator, µs |
|---|---|---|---|---|---|---|---|
`

func (res result) line() string {
	ratios := res.ratios()
	target := fmt.Sprintf("%.3g", res.target)
	if res.target == 0 {
		target = "none"
	} else if median(ratios) < res.target {
		target += " **missed**"
	}
	values := res.medians(func(s sample) float64 { return s.value })
	pair := func(figure func(sample) time.Duration, in time.Duration) string {
		both := res.medians(func(s sample) float64 { return float64(figure(s)) / float64(in) })
		if both[0] == 0 {
			return ""
		}
		return fmt.Sprintf("%.3g / %.3g", both[0], both[1])
	}
	return fmt.Sprintf("| %s | %s | **%.2f** (%.2f–%.2f) | %s | %s / %s | %s | %s | %s |",
		res.name, res.beside, median(ratios), ratios[0], ratios[len(ratios)-1], target,
		res.unit.format(values[0]), res.unit.format(values[1]),
		pair(func(s sample) time.Duration { return s.p99 }, time.Millisecond),
		pair(func(s sample) time.Duration { return s.cpu }, time.Microsecond),
		pair(func(s sample) time.Duration { return s.load }, time.Microsecond))
}

// updateDocs puts new lines into the table of performance.md, keeps those of the
// rows that were not measured, and draws the chart from the result.
func updateDocs(dir string, lines []string) error {
	path := filepath.Join(dir, "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, found := strings.Cut(string(page), tableHeader)
	if !found {
		return fmt.Errorf("%s has no table that starts with:\n%s", path, tableHeader)
	}
	old, after, _ := strings.Cut("\n"+rest, "\n\n")

	var table []string
	var bars []bar
	candidates := append(lines, strings.Split(old, "\n")...)
	for _, r := range allRows() {
		for _, line := range candidates {
			if cells, ok := strings.CutPrefix(line, "| "+r.name+" | "+r.beside+" | "); ok {
				b := bar{label: r.name, target: r.target}
				if _, err := fmt.Sscanf(cells, "**%f** (%f–%f)", &b.ratio, &b.low, &b.high); err != nil {
					return fmt.Errorf("%s: the ratio of %q: %w", path, r.name, err)
				}
				table, bars = append(table, line), append(bars, b)
				break
			}
		}
	}
	return errors.Join(
		os.WriteFile(path, []byte(before+tableHeader+strings.Join(table, "\n")+"\n\n"+after), 0o644),
		os.WriteFile(filepath.Join(dir, "performance.svg"), []byte(chart(bars)), 0o644),
	)
}
