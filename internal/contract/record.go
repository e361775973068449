package contract

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// Check fails if the record at path has a promise that current lacks, or lacks
// one that current has. "make record" cures only the second.
func Check(t *testing.T, path string, current []string) {
	t.Helper()
	if err := check(path, current, os.Getenv("UPDATE_RECORDS") != ""); err != nil {
		t.Error(err)
	}
}

func check(path string, current []string, update bool) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if broken := without(recorded, current); len(broken) > 0 {
		return fmt.Errorf("breaking change: %s promises\n\t%s", path, strings.Join(broken, "\n\t"))
	}
	if update {
		return os.WriteFile(path, []byte(strings.Join(without(current, nil), "\n")+"\n"), 0o644)
	}
	if added := without(current, recorded); len(added) > 0 {
		return fmt.Errorf("run make record, if these are to be promised for good:\n\t%s", strings.Join(added, "\n\t"))
	}
	return nil
}

// without returns the lines that are not among others, sorted and without repeats.
func without(lines, others []string) []string {
	left := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	slices.Sort(left)
	return slices.Compact(left)
}
