package config

import (
	"strings"
	"testing"
	"time"
)

// check tries parse on texts with their values, and on texts with part of their errors.
func check[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad map[string]string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q = %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range bad {
		if got, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q = %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestDurations(t *testing.T) {
	const long = 90 * time.Minute
	good := map[string]time.Duration{
		"0": 0, "0s": 0, "250ms": 250 * time.Millisecond, ".5s": 500 * time.Millisecond, "90s": 90 * time.Second,
		"1 minute": time.Minute, "1\u00a0Min": time.Minute, "1d": day, "24H": day, "2 weeks": 14 * day,
		"1h30m": long, "1h 30m": long, "1.5 hours": long, "1 hour, 30 minutes": long, "1 hour and 30 minutes": long,
		"01:30:00": long, "PT1H30M": long, "P1DT12H": 36 * time.Hour,
	}
	check(t, ParseDuration, good, map[string]string{
		"30": "needs a unit", "-1s": "negative", "1M": "minutes or months", "1 year": "no fixed length",
		"": "not a duration", "P": "not a duration", "1h30": "not a duration", "1:30": "not a duration",
		"1,5h": "not a duration", "1,000ms": "not a duration", "1 000 ms": "not a duration", "soon": "not a duration",
		"99999999999999999999d": "too large",
	})
	for _, d := range good {
		check(t, ParseDuration, map[string]time.Duration{FormatDuration(d): d}, nil)
	}
}

func TestSizes(t *testing.T) {
	check(t, ParseSize, map[string]int64{
		"4096": 4096, "4,096": 4096, "10 bytes": 10, "7B": 7, "64KiB": 64 << 10, "512Mi": 512 << 20,
		"10mb": 10e6, "10M": 10e6, "1.5 GiB": 3 << 29,
	}, map[string]string{
		"": "not a size", "MiB": "not a size", "1,5MB": "not a size", "1.5": "not a size", "4 pages": "not a size",
		"-1": "negative", "99999999TiB": "too large",
	})
}

func TestCounts(t *testing.T) {
	check(t, parseCount, map[string]int64{
		"010": 10, "+5": 5, "100.0": 100, "1e6": 1e6, "1.5E+3": 1500, "1_000": 1000, "1,000,000": 1e6, "1 000": 1000,
		"9007199254740992": 1 << 53,
	}, map[string]string{
		"1.5": "not a whole", "1,5": "not a whole", "0x10": "not a whole", "10k": "not a whole", "1e999": "not a whole",
		"1.000": "fraction or thousands", "-1": "negative", "9007199254740993": "too large",
	})
}
