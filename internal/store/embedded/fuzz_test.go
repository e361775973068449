package embedded_test

import (
	"log/slog"
	"testing"

	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// FuzzEffects feeds recovery a payload whose checksum is taken to be right. What
// it accepts must survive being saved and loaded again.
func FuzzEffects(f *testing.F) {
	const selected = "\x01\x00\x00"
	f.Add([]byte(selected + "\x02\x01k\x01\x00\x01v" + "\x05\x01k\x06\x01w" + "\x04\x01k\x50" + "\x07\x01k\x03\x01j" + "\x0c\x20"))
	f.Add([]byte(selected + "\x02\x11penstock:idem:a::\x05\x00\x00" + "\x03\x01k" + "\x08" + "\x09\x01t\x02\x04" + "\x0a\x02" + "\x0b\x7e"))
	f.Add([]byte("\x01\x04shop\x0f" + "\x02\x01h\x10\x00\x00" + "\x06\x01h\x05\x01\x01f\x01v"))
	logger := slog.New(slog.DiscardHandler)
	f.Fuzz(func(t *testing.T, payload []byte) {
		image, err := embedded.Load(logger, nil, func(r journal.Reader) error { return r.Apply(payload) })
		if err != nil {
			return
		}
		again, err := embedded.Load(logger, nil, func(r journal.Reader) error { return image.Export(t.Context())(r.Apply) })
		testkit.NoError(t, err)
		before, onDisk, _ := image.Size()
		if after, _, _ := again.Size(); after != before-onDisk {
			t.Errorf("%d keys were saved as %d", before, after)
		}
	})
}
