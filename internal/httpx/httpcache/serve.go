package httpcache

import (
	"bytes"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// TTL returns the whole seconds for which the entry stays fresh. That of a
// stale one is negative, as in RFC 9211.
func (e *Entry) TTL(now time.Time) int {
	left := e.Lifetime - now.Sub(e.Born)
	if left < 0 {
		left -= time.Second - 1
	}
	return int(left / time.Second)
}

// Serve answers r with the entry, whose headers and trailers w already has.
func (e *Entry) Serve(w http.ResponseWriter, r *http.Request, now time.Time) {
	h, reply := w.Header(), &e.Reply
	h["Age"] = []string{strconv.Itoa(int(max(now.Sub(e.Born), 0) / time.Second))}
	if _, typed := h["Content-Type"]; !typed {
		h["Content-Type"] = nil // or net/http would guess one, and could make a page of an upload
	}

	switch {
	case reply.Status/100 == 2 && notModified(r.Header, reply.Header):
		for _, name := range []string{"Content-Type", "Content-Length", "Content-Encoding", "Content-Language"} {
			delete(h, name)
		}
		w.WriteHeader(http.StatusNotModified)
	case reply.Status == http.StatusOK && r.Method == http.MethodGet && first(r.Header, "Range") != "":
		modified, _ := http.ParseTime(first(h, "Last-Modified"))
		http.ServeContent(w, r, "", modified, bytes.NewReader(reply.Body))
	default:
		if len(reply.Body) > 0 && len(reply.Trailer) == 0 {
			h["Content-Length"] = []string{strconv.Itoa(len(reply.Body))}
		}
		w.WriteHeader(reply.Status)
		if len(reply.Body) > 0 && r.Method != http.MethodHead {
			writeBody(w, reply.Body)
		}
	}
}

// turnstile keeps all but a few writers of large bodies out of the scheduler's queue.
var turnstile = make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))

// How many writers are queued at the turnstile, and how many pieces have passed it in a crowd.
var waiting, crowdedPieces atomic.Int64

// writeBody yields between the pieces of a large body. Otherwise a limit check
// would wait for the processor behind whole pages, one for each of their readers.
func writeBody(w http.ResponseWriter, body []byte) {
	const piece, crowd, burst = 128 << 10, 16, 8
	for ; len(body) > piece; body = body[piece:] {
		queued := waiting.Add(1)
		turnstile <- struct{}{}
		waiting.Add(-1)
		if queued > crowd && crowdedPieces.Add(1)%burst == 0 {
			// Until a processor runs out of work, the runtime polls the network only every 10 ms.
			time.Sleep(100 * time.Microsecond)
		} else {
			runtime.Gosched()
		}
		<-turnstile
		if _, err := w.Write(body[:piece]); err != nil {
			return // a client that has left needs no answer
		}
	}
	_, _ = w.Write(body)
}

// notModified follows RFC 9110, section 13.2.2.
func notModified(request, stored http.Header) bool {
	if wanted := request["If-None-Match"]; len(wanted) > 0 {
		have := strings.TrimPrefix(first(stored, "Etag"), "W/")
		for tag := range members(wanted) {
			if tag == "*" || have != "" && strings.TrimPrefix(tag, "W/") == have {
				return true
			}
		}
		return false
	}
	if len(request["If-Modified-Since"]) == 0 {
		return false
	}
	since, err := http.ParseTime(first(request, "If-Modified-Since"))
	if err != nil {
		return false
	}
	modified, err := http.ParseTime(first(stored, "Last-Modified"))
	return err == nil && !modified.After(since)
}

// AddStatus adds this cache's member to the Cache-Status header (RFC 9211),
// and takes out what was meant for the cache alone.
func AddStatus(h http.Header, status string) {
	delete(h, TagHeader)
	h["Cache-Status"] = append(slices.Clip(h["Cache-Status"]), status)
}
