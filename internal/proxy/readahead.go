package proxy

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
)

// aheadPatience is how long, in all, a client may hold up an answer that is metered.
const aheadPatience = time.Second

type aheadKey struct{}

// readingAhead marks the requests whose usage may come at the end of their answer.
func readingAhead(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), aheadKey{}, true)))
	})
}

// readAhead gives the answer to such a request an aheadBody, unless it is too short to stall.
func readAhead(response *http.Response) {
	ctx, size := response.Request.Context(), response.ContentLength
	if ctx.Value(aheadKey{}) != nil && response.StatusCode != http.StatusSwitchingProtocols && (size < 0 || size > inflight.Small) {
		response.Body = newAheadBody(response.Body, clientaddr.Known(response.Request))
	}
}

// An aheadBody takes an answer from the upstream whether or not the client keeps up,
// and holds the difference in a file. Otherwise a client could stall until the
// upstream gave up on it, and the usage at the end would never come.
type aheadBody struct {
	source io.ReadCloser
	start  sync.Once // at the first read, since the end of the source fills in the trailers

	taken   inflight.Spool // what Read is giving out,
	reading io.Reader      // and the rest of it

	mu       sync.Mutex // guards the fields below
	changed  sync.Cond
	waiting  inflight.Spool
	patience time.Duration
	err      error // follows what is waiting
}

func newAheadBody(source io.ReadCloser, client string) *aheadBody {
	b := &aheadBody{source: source, reading: http.NoBody, waiting: inflight.Spool{Client: client, Filed: true}, patience: aheadPatience}
	b.changed.L = &b.mu
	return b
}

func (b *aheadBody) Read(p []byte) (int, error) {
	b.start.Do(func() { go b.fill() })
	for {
		if n, err := b.reading.Read(p); n > 0 || len(p) == 0 {
			return n, nil
		} else if err != io.EOF {
			return 0, err
		}
		if err := b.take(); err != nil {
			return 0, err
		}
	}
}

// take waits for more of the answer, and makes it the next to be read.
func (b *aheadBody) take() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.waiting.Size() == 0 {
		if b.err != nil {
			return b.err
		}
		b.changed.Wait()
	}
	b.taken.Close()
	b.taken, b.waiting = b.waiting, inflight.Spool{Client: b.waiting.Client, Filed: true}
	b.reading = b.taken.Reader()
	b.changed.Broadcast()
	return nil
}

func (b *aheadBody) fill() {
	buf := make([]byte, inflight.Small/2)
	for going := true; going; {
		n, err := b.source.Read(buf)
		going = b.put(buf[:n], err)
	}
}

// put adds what was read from the source, and reports whether to read on.
func (b *aheadBody) put(p []byte, end error) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.changed.Broadcast()
	for b.err == nil {
		if b.patience > 0 && b.waiting.Size()+int64(len(p)) > inflight.Small {
			b.awaitReader()
		} else if _, err := b.waiting.Write(p); err != nil {
			b.changed.Wait() // without room for the file, the upstream has to wait too
		} else {
			b.err = end
			break
		}
	}
	return b.err == nil
}

// awaitReader waits for a change, for as long as patience lasts. The caller holds mu.
func (b *aheadBody) awaitReader() {
	began := time.Now()
	timer := time.AfterFunc(b.patience, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.changed.Broadcast()
	})
	b.changed.Wait()
	timer.Stop()
	b.patience -= time.Since(began)
}

func (b *aheadBody) Close() error {
	b.mu.Lock()
	b.taken.Close()
	b.waiting.Close()
	b.taken, b.waiting, b.reading, b.err = inflight.Spool{}, inflight.Spool{}, http.NoBody, http.ErrBodyReadAfterClose
	b.changed.Broadcast()
	b.mu.Unlock()
	return b.source.Close()
}
