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
	values := res.medians(func(s sample) float64 { return s.value })
	pair := func(figure func(sample) time.Duration, in time.Duration) string {
		both := res.medians(func(s sample) float64 { return float64(figure(s)) / float64(in) })
		if both[0] == 0 {
			return ""
		}
		return fmt.Sprintf("%.3g / %.3g", both[0], both[1])
	}
	return fmt.Sprintf("| %s | %s | **%.2f** (%.2f–%.2f) | %s | %s / %s | %s | %s | %s |",
		res.name, res.beside, median(ratios), ratios[0], ratios[len(ratios)-1], res.verdict(),
		res.unit.format(values[0]), res.unit.format(values[1]),
		pair(func(s sample) time.Duration { return s.p99 }, time.Millisecond),
		pair(func(s sample) time.Duration { return s.cpu }, time.Microsecond),
		pair(func(s sample) time.Duration { return s.load }, time.Microsecond))
}

// verdict returns the target, and says so if it was missed.
func (res result) verdict() string {
	if res.target == 0 {
		return "none"
	}
	text, met := fmt.Sprintf("%.3g", res.target), median(res.ratios()) >= res.target
	if res.p99 {
		p99 := res.medians(func(s sample) float64 { return float64(s.p99) })
		text, met = text+", p99 no worse", met && p99[0] <= p99[1]
	}
	if !met {
		text += " **missed**"
	}
	return text
}

// readPage returns what performance.md has before the table's header, and after it.
func readPage(path string) (before, rest string, err error) {
	page, err := os.ReadFile(path)
	before, rest, found := strings.Cut(string(page), tableHeader)
	if err == nil && !found {
		err = fmt.Errorf("%s has no table that starts with:\n%s", path, tableHeader)
	}
	return before, rest, err
}

const pageName = "performance.md"

// updateDocs puts new lines into the table of performance.md, keeps those of the
// rows that were not measured, and draws the chart from the result.
func updateDocs(dir string, lines []string) error {
	path := filepath.Join(dir, pageName)
	before, rest, err := readPage(path)
	if err != nil {
		return err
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
