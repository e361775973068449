package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A row compares Penstock with one peer at one kind of work.
type row struct {
	name   string
	beside string
	unit   unit
	target float64 // for the ratio, in which more is always better; zero if none
	p99    bool    // the target also asks for a p99 no worse than the peer's
	cold   bool    // each turn starts afresh, so none is needed to warm up

	ours, theirs side
}

// A side starts what it needs in the lab, and returns how to take one turn.
type side func(l *lab) (turn func() (sample, error))

// A sample is what one turn measured.
type sample struct {
	value float64
	p99   time.Duration
	cpu   time.Duration // of the servers, per operation
	load  time.Duration // the same of the load generator
}

// A unit says what a sample's value is.
type unit struct {
	format      func(float64) string
	lowerIsBest bool
}

var (
	perSecond    = unit{format: func(v float64) string { return fmt.Sprintf("%.1fk/s", v/1000) }}
	nanoseconds  = unit{format: func(v float64) string { return fmt.Sprintf("%.0f ns", v) }, lowerIsBest: true}
	milliseconds = unit{format: func(v float64) string { return fmt.Sprintf("%.3g ms", v) }, lowerIsBest: true}
	mebibytes    = unit{format: func(v float64) string { return fmt.Sprintf("%.0f MiB", v/(1<<20)) }, lowerIsBest: true}
	bytesEach    = unit{format: func(v float64) string { return fmt.Sprintf("%.0f B", v) }, lowerIsBest: true}
)

// A result is the samples of both sides, round by round.
type result struct {
	row
	samples [2][]sample
}

func (r row) measure(ctx context.Context, s settings) (res result, err error) {
	l := newLab(ctx, s)
	defer func() { err = errors.Join(err, l.close()) }()
	turns := [2]func() (sample, error){r.ours(l), r.theirs(l)}

	res.row = r
	first := -1 // a round to warm up
	if r.cold {
		first = 0
	}
	for round := first; round < s.rounds && l.err == nil; round++ {
		for i := range turns {
			who := (round + i) & 1 // neither side always goes first
			got, err := turns[who]()
			if err != nil {
				return res, fmt.Errorf("%s: %w", [...]string{"Penstock", "the peer"}[who], err)
			}
			if round >= 0 {
				res.samples[who] = append(res.samples[who], got)
			}
		}
	}
	return res, nil
}

// ratios returns Penstock's advantage in each round, in ascending order.
func (res result) ratios() []float64 {
	var ratios []float64
	for i, ours := range res.samples[0] {
		ratio := ours.value / res.samples[1][i].value
		if res.unit.lowerIsBest {
			ratio = 1 / ratio
		}
		ratios = append(ratios, ratio)
	}
	slices.Sort(ratios)
	return ratios
}

func median(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// medians returns one figure of each side.
func (res result) medians(figure func(sample) float64) (both [2]float64) {
	for who, samples := range res.samples {
		var values []float64
		for _, s := range samples {
			values = append(values, figure(s))
		}
		slices.Sort(values)
		both[who] = median(values)
	}
	return both
}
