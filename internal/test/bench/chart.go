package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

type bar struct {
	label            string
	ratio, low, high float64
	target           float64
}

// chart draws each ratio as a bar from parity, on a logarithmic scale, with its
// range as a line and its target as a tick.
func chart(bars []bar) string {
	const (
		labels, plot, margin = 400, 440, 60
		top, pitch           = 52, 22
		least, most          = 0.25, 8.0
	)
	x := func(ratio float64) float64 {
		return labels + plot*math.Log(min(max(ratio, least), most)/least)/math.Log(most/least)
	}
	bottom := top + pitch*len(bars)

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`, labels+plot+margin, bottom+10)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="10" y="20" font-size="13">Penstock as a multiple of its peer. The line is the range, the tick the target; orange bars miss it.</text>`)
	for ratio := least; ratio <= most; ratio *= 2 {
		draw(`<path d="M%.1f %dV%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%[5]g×</text>`, x(ratio), top-4, bottom, top-10, ratio)
	}
	for i, b := range bars {
		y, colour := top+pitch*i+pitch/2, "#2b6cb0"
		if b.ratio < b.target {
			colour = "#dd6b20"
		}
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labels-10, y+4, html.EscapeString(b.label))
		draw(`<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="14"/>`, x(1), y, x(b.ratio), colour)
		draw(`<path d="M%.1f %dH%.1f" stroke="#111"/>`, x(b.low), y, x(b.high))
		if b.target != 0 {
			draw(`<path d="M%.1f %dv18" stroke="#111"/>`, x(b.target), y-9)
		}
		draw(`<text x="%d" y="%d">%.2f×</text>`, labels+plot+10, y+4, b.ratio)
	}
	draw(`</svg>`)
	return svg.String()
}
