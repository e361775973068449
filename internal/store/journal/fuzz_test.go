package journal_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// FuzzLog overwrites a part of a log and cuts off its end. Neither a start nor a
// salvage may then show what was never written.
func FuzzLog(f *testing.F) {
	f.Add(uint8(0), []byte("PENSTOCK\x02"), uint8(0))
	f.Add(uint8(20), make([]byte, 40), uint8(0))
	f.Add(uint8(32), bytes.Repeat([]byte{0xff}, 8), uint8(30))
	f.Add(uint8(56), []byte("x"), uint8(1))
	const name, ops = "0000000000000001.log", "abcde"
	f.Fuzz(func(t *testing.T, offset uint8, junk []byte, cut uint8) {
		disk := simdisk.New()
		tp := open(t, disk)
		for _, op := range ops {
			testkit.NoError(t, tp.add(string(op)))
		}
		testkit.NoError(t, tp.Close())
		data := disk.Files()[name]
		copy(data[int(offset)%len(data):], junk)
		disk = simdisk.With(map[string][]byte{name: data[:max(len(data)-int(cut), 0)]})

		rest, gaps := ops, 0
		testkit.NoError(t, journal.Reader{
			Logger:  slog.New(slog.DiscardHandler),
			Salvage: func(journal.Gap) { gaps++ },
			Apply: func(payload []byte) error {
				var found bool
				if _, rest, found = strings.Cut(rest, string(payload)); !found {
					t.Errorf("a salvage found %q", payload)
				}
				return nil
			},
		}.ReadDir(t.Context(), disk))

		tp, err := tryOpen(t, disk)
		if _, damaged := errors.AsType[*journal.DamageError](err); damaged != (gaps > 0) {
			t.Errorf("a salvage found %d gaps, and a start %v", gaps, err)
		}
		if err == nil {
			testkit.NoError(t, tp.Close())
			if !strings.HasPrefix(ops, tp.text) {
				t.Errorf("a start found %q", tp.text)
			}
		}
	})
}
