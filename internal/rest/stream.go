package rest

import (
	"net/http"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/internal/listen/stall"
)

// streamChunk is what a client must take within each stall.Timeout.
const streamChunk = 64 << 10

// A stream is an answer of any length. It gives up on a client that stalls or has
// lost its access key, and when the server stops.
type stream struct {
	*session
	w       http.ResponseWriter
	control *http.ResponseController
	sent    int
}

func (s *session) stream(w http.ResponseWriter) (out *stream, end func()) {
	out = &stream{session: s, w: w, control: http.NewResponseController(w)}
	// Some writers have no deadlines. Where there are, the time to send a request
	// must not bound its answer, nor this answer the next on the connection.
	_ = out.control.SetReadDeadline(time.Time{})
	return out, func() { _ = out.control.SetWriteDeadline(time.Time{}) }
}

func (b *stream) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, streamChunk) {
		select {
		case <-b.Stopping:
			return written, stopping()
		case <-b.grant.Revoked:
			return written, wrongKey()
		default:
		}
		_ = b.control.SetWriteDeadline(time.Now().Add(stall.Timeout))
		b.sent += len(chunk)
		n, err := b.w.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
