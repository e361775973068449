package contract

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestARecordChangesOnlyOnRequest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record.txt")
	step := func(current string, update bool, wantErr, wantFile string) {
		t.Helper()
		err := check(path, strings.Fields(current), update)
		if (err == nil) != (wantErr == "") || err != nil && !strings.Contains(err.Error(), wantErr) {
			t.Errorf("with %q: got %v, want %q", current, err, wantErr)
		}
		if text, _ := os.ReadFile(path); string(text) != wantFile {
			t.Errorf("with %q: the record is %q, want %q", current, text, wantFile)
		}
	}
	step("a", true, "record.txt", "") // a deleted record is no fresh start

	if err := os.WriteFile(path, []byte("a\r\nb\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	step("b a", false, "", "a\r\nb\r\n")
	step("c b a", false, "make record", "a\r\nb\r\n")
	step("c b a c", true, "", "a\nb\nc\n")
	step("c b a", false, "", "a\nb\nc\n")
	step("a c d", false, "CHANGELOG.md", "a\nb\nc\n")
	step("a c d", true, "", "a\nc\nd\n")
}
