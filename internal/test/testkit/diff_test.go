package testkit

import (
	"strings"
	"testing"
)

func TestDiffShowsADifferenceAtTheEnd(t *testing.T) {
	long := strings.Repeat("x", 5000)
	if diff := Diff([]string{long}, []string{long}); diff != "" {
		t.Errorf("equal values differ: %s", diff)
	}
	if diff := Diff([]string{long, "left"}, []string{long, "right"}); !strings.Contains(diff, "left") || !strings.Contains(diff, "right") {
		t.Errorf("got %q", diff)
	}
}
