package embedded_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestAScriptThatIsPassedStaysWholeOnDisk(t *testing.T) {
	dir := t.TempDir()
	s := open(t, embedded.Options{Dir: journal.OSDir(dir)})
	wantAfterCrash := func(script, counter string) {
		t.Helper()
		crashed := filepath.Join(t.TempDir(), "copy")
		testkit.NoError(t, os.CopyFS(crashed, os.DirFS(dir)))
		after := open(t, embedded.Options{Dir: journal.OSDir(crashed)})
		if after.get("script") != script || after.get("counter") != counter {
			t.Errorf("got %q and %q, want %q and %q", after.get("script"), after.get("counter"), script, counter)
		}
	}
	testkit.NoError(t, s.run("counter", putting(backend.Counter, "old", 0, backend.Coalesced)))
	s.all(func(tx *embedded.Tx) {
		aside := tx.StepAside()
		defer aside.End()
		aside.Do(func() ([][]byte, bool) {
			tx.Put([]byte("script"), backend.Value{Kind: backend.String, Data: []byte("done")}, backend.Synced)
			return [][]byte{[]byte("script")}, true
		})
		testkit.NoError(t, s.run("counter", putting(backend.Counter, "new", 0, backend.Synced)))
		wantAfterCrash("", "new")
	})
	wantAfterCrash("done", "new")
}
