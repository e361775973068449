package contract

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

const afterABreak = "If the manual showed one, keep it, or put the upgrade step in CHANGELOG.md. Then run make record."

// Check fails if the record at path differs from current, until "make record"
// has rewritten it. A change to what users rely on then shows in the diff.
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
	if update {
		return os.WriteFile(path, []byte(strings.Join(without(current, nil), "\n")+"\n"), 0o644)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if gone := without(recorded, current); len(gone) > 0 {
		return fmt.Errorf("%s has these, which are gone or changed. %s\n\t%s", path, afterABreak, strings.Join(gone, "\n\t"))
	}
	if added := without(current, recorded); len(added) > 0 {
		return fmt.Errorf("run make record, if users are to rely on these:\n\t%s", strings.Join(added, "\n\t"))
	}
	return nil
}

// without returns the lines that are not among others, sorted and without repeats.
func without(lines, others []string) []string {
	left := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	slices.Sort(left)
	return slices.Compact(left)
}
