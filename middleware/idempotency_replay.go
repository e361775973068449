package middleware

import (
	"io"
	"maps"
	"net/http"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/keyed"
	"github.com/penstock-gateway/penstock/internal/httpx/tally"
)

// replay answers with a stored result.
func (op *operation) replay(w http.ResponseWriter, r *http.Request, result []byte) {
	stored, p := keyed.Open(result)
	switch {
	case stored.TooLarge:
		op.refuse(w, IdempotencyNotReplayable, p)
		return
	case p != nil:
		op.report(IdempotencyError, format.ErrNotResponse)
		p.Write(w)
		return
	}
	if op.trimUsage {
		var trimmer tally.Trimmer
		stored.Body = trimmer.Trim(stored.Body)
		stored.Body = append(stored.Body, trimmer.Rest()...)
	}
	kept := inflight.Spool{Client: op.holder(r)} // for as long as the client takes to read it
	defer kept.Close()
	if kept.Adopt(stored.Body) != nil {
		op.refuse(w, IdempotencyRejected, noRoom())
		return
	}
	stored.Body = nil
	op.report(IdempotencyReplayed, nil)

	body := keyed.Replay(w.Header(), stored.Header, r.Header, func() io.Reader { return kept.Reader() })
	setTrailers(w.Header(), stored.Trailer)
	if _, typed := w.Header()["Content-Type"]; !typed {
		w.Header()["Content-Type"] = nil // or net/http would guess one
	}
	w.WriteHeader(stored.Status)
	_, _ = io.Copy(w, body) // a client that has left can retry again
}

// withReplayableCodings keeps the handler of r from choosing a content coding
// that a replay could not undo. It changes r, but not the header map that r shares.
func withReplayableCodings(r *http.Request) *http.Request {
	coding := keyed.Coding(r.Header)
	if coding == "" {
		return r
	}
	r.Header = maps.Clone(r.Header)
	r.Header.Set("Accept-Encoding", coding)
	return r
}
