// Package tally reads what a request has used from its answer as that passes,
// and makes sure that the request asks for an answer which says so.
package tally

import (
	"compress/gzip"
	"compress/zlib"
	"io"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// A Reader is written the body of an answer: JSON values or server-sent events,
// plain or compressed. It keeps only the last number at each pointer.
//
// It goes by the first byte and not by Content-Encoding, which a compressor
// further out may have set for bytes that are still plain here.
type Reader struct {
	text    text
	began   bool
	packed  *io.PipeWriter // nil unless the body is compressed
	stopped chan struct{}  // closed when the decompressor has
}

// The first bytes of the codings gzip and deflate.
const gzipStart, zlibStart = 0x1f, 0x78

// Watch adds the pointers of sum. It must precede the first write.
func (r *Reader) Watch(sum settings.Sum) {
	for _, term := range sum {
		for _, pointer := range term {
			r.text.json.watch(pointer)
		}
	}
}

// Write never fails: a body that cannot be read has no amounts.
func (r *Reader) Write(p []byte) (int, error) {
	if !r.began && len(p) > 0 {
		if r.began = true; p[0] == gzipStart || p[0] == zlibStart {
			r.decompress(p[0])
		}
	}
	if r.packed == nil {
		return r.text.Write(p)
	}
	_, _ = r.packed.Write(p)
	return len(p), nil
}

// decompress needs a goroutine, because the decoders pull their input.
func (r *Reader) decompress(start byte) {
	in, out := io.Pipe()
	r.packed, r.stopped = out, make(chan struct{})
	go func() {
		defer close(r.stopped)
		defer in.Close()
		var plain io.Reader
		var err error
		if start == gzipStart {
			plain, err = gzip.NewReader(in)
		} else {
			plain, err = zlib.NewReader(in)
		}
		if err == nil {
			_, _ = io.Copy(&r.text, plain)
		}
	}()
}

// End must be called after the last write.
func (r *Reader) End() {
	if r.packed != nil {
		r.packed.Close()
		<-r.stopped
	}
}

// Amount returns the value of a watched sum after [Reader.End], and whether the
// body had any of its terms.
func (r *Reader) Amount(sum settings.Sum) (amount int64, found bool) {
	for _, term := range sum {
		var greatest int64
		for _, pointer := range term {
			if c := r.text.json.cursorOf(pointer); c.seen {
				greatest, found = max(greatest, c.amount), true
			}
		}
		amount = min(amount+greatest, core.MaxCount)
	}
	return amount, found
}

// Compressed reports whether what has been written is.
func (r *Reader) Compressed() bool { return r.packed != nil }
