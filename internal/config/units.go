package config

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

const day = 24 * time.Hour

var (
	errNegative = errors.New("must not be negative")
	errTooLarge = errors.New("is too large")
	errDuration = errors.New("is not a duration; write it like 500ms, 90s, 1h30m, 1d or 1 minute")
	errSize     = errors.New("is not a size; write it like 4096, 64KiB or 10MB")

	quantity  = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})\s*([A-Za-zµ]*)`)
	joiner    = regexp.MustCompile(`^(?:,\s|\s)*(?:and\s+)?`)
	clockTime = regexp.MustCompile(`^(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)
	isoPeriod = regexp.MustCompile(`^P(\d+W)?(\d+D)?(?:T((?:[\d.]+[HMS])+))?$`)
	grouped   = regexp.MustCompile(`^[1-9]\d{0,2}(?:[, '\x{A0}\x{202F}]\d{3})+$|^\d+(?:_\d+)+$`)
	decimal   = regexp.MustCompile(`^\+?\d{1,30}(?:\.\d{1,30})?(?:[eE]\+?\d{1,2})?$`)
	dotted    = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
)

// ParseDuration reads a length of time as people write it: 90s, 1h30m, 1.5 hours,
// 1 day, 00:05:00 or PT5M. It refuses what could mean two things, such as a bare
// number. An error continues a sentence that starts with the text.
func ParseDuration(s string) (time.Duration, error) {
	s = spaced(s)
	if iso := isoPeriod.FindStringSubmatch(s); iso != nil {
		s = strings.ToLower(iso[1] + iso[2] + iso[3])
	}
	s = clockTime.ReplaceAllString(s, "${1}h${2}m${3}s")
	switch {
	case s == "0":
		return 0, nil
	case s == "":
		return 0, errDuration
	case s[0] == '-':
		return 0, errNegative
	case decimal.MatchString(s):
		return 0, fmt.Errorf("needs a unit, as in %ss or %sms", s, s)
	}
	total := new(big.Rat)
	for s != "" {
		term := quantity.FindStringSubmatch(s)
		if term == nil {
			return 0, errDuration
		}
		unit, err := timeUnit(term[2])
		if err != nil {
			return 0, err
		}
		total.Add(total, times(term[1], int64(unit)))
		s = s[len(term[0]):]
		s = s[len(joiner.FindString(s)):]
	}
	n, err := whole(total, int64(core.MaxDuration))
	return time.Duration(n), err
}

func timeUnit(word string) (time.Duration, error) {
	if word == "M" {
		return 0, errors.New("could mean minutes or months; write m for minutes, or use days")
	}
	switch strings.ToLower(word) {
	case "us", "µs":
		return time.Microsecond, nil
	case "ms", "msec", "msecs", "millis", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return day, nil
	case "w", "wk", "wks", "week", "weeks":
		return 7 * day, nil
	case "mo", "month", "months", "y", "yr", "year", "years":
		return 0, errors.New("has no fixed length; write it in days")
	}
	return 0, errDuration
}

// FormatDuration writes d briefly, in a form that [ParseDuration] reads.
func FormatDuration(d time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		symbol string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d > 0 && d%unit.length == 0 {
			return fmt.Sprintf("%d%s", d/unit.length, unit.symbol)
		}
	}
	return d.String()
}

// ParseSize reads a number of bytes: 4096, 64KiB or 1.5 GB. KiB, MiB, GiB and
// TiB count in 1024s, KB, MB, GB and TB in 1000s, and the B may be left out. An
// error continues a sentence that starts with the text.
func ParseSize(s string) (int64, error) {
	s = spaced(s)
	if strings.HasPrefix(s, "-") {
		return 0, errNegative
	}
	term := quantity.FindStringSubmatch(s)
	if term == nil || term[0] != s || term[2] == "" {
		n, err := parseCount(s)
		if err != nil {
			return 0, errSize
		}
		return n, nil
	}
	unit, ok := map[string]int64{
		"": 1, "byte": 1, "bytes": 1,
		"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	}[strings.TrimSuffix(strings.ToLower(term[2]), "b")]
	if !ok {
		return 0, errSize
	}
	return whole(times(term[1], unit), core.MaxCount)
}

// parseCount reads a whole number such as 1000, 1_000, 1,000 or 1e3. Leading
// zeros do not make it octal.
func parseCount(s string) (int64, error) {
	if grouped.MatchString(s) {
		s = strings.Map(func(r rune) rune {
			if r < '0' || r > '9' {
				return -1
			}
			return r
		}, s)
	}
	switch {
	case strings.HasPrefix(s, "-"):
		return 0, errNegative
	case dotted.MatchString(s):
		return 0, errors.New("could be a fraction or thousands; write the digits alone")
	case !decimal.MatchString(s) || !times(s, 1).IsInt():
		return 0, errors.New("is not a whole number")
	}
	return whole(times(s, 1), core.MaxCount)
}

// times multiplies exactly. The caller has checked that number is decimal.
func times(number string, unit int64) *big.Rat {
	r, _ := new(big.Rat).SetString(number)
	return r.Mul(r, big.NewRat(unit, 1))
}

// whole rounds r down.
func whole(r *big.Rat, most int64) (int64, error) {
	n := new(big.Int).Quo(r.Num(), r.Denom())
	if !n.IsInt64() || n.Int64() > most {
		return 0, errTooLarge
	}
	return n.Int64(), nil
}

// spaced trims s and makes each gap in it, no-break spaces included, one space.
func spaced(s string) string { return strings.Join(strings.Fields(s), " ") }
