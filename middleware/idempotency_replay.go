package middleware

import (
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// replay answers with a stored result.
func (op *operation) replay(w http.ResponseWriter, r *http.Request, result []byte) {
	stored, err := format.ParseResponse(result)
	if err == nil && stored.TooLarge {
		p := problem.New(problem.ResponseTooLarge, "The answer went to the first request only. The request will not run again.")
		p.OriginalStatus = stored.Status
		op.refuse(w, IdempotencyNotReplayable, p)
		return
	}
	if err != nil || stored.Status < http.StatusOK {
		op.report(IdempotencyError, format.ErrNotResponse)
		problem.New(problem.ResponseUnreadable, "The request will not run again.").Write(w)
		return
	}
	kept := inflight.Spool{Client: op.holder(r)} // for as long as the client takes to read it
	defer kept.Close()
	if kept.Adopt(stored.Body) != nil {
		op.refuse(w, IdempotencyRejected, noRoom())
		return
	}
	stored.Body = nil
	op.report(IdempotencyReplayed, nil)

	format.FitToRetry(stored.Header, r.Header)
	if w.Header().Get("Access-Control-Allow-Origin") != "" { // outer middleware has answered for this origin
		stored.Header.Del("Access-Control-Allow-Origin")
	}
	body := replayBody(stored.Header, &kept, r)
	mergeHeaders(w.Header(), stored.Header)
	setTrailers(w.Header(), stored.Trailer)
	if _, typed := w.Header()["Content-Type"]; !typed {
		w.Header()["Content-Type"] = nil // or net/http would guess one
	}
	w.Header().Set("Idempotent-Replayed", "true")
	w.WriteHeader(stored.Status)
	_, _ = io.Copy(w, body) // a client that has left can retry again
}

// withReplayableCodings keeps the handler of r from choosing a content coding
// that replayBody could not undo. It changes r, but not the header map that r shares.
func withReplayableCodings(r *http.Request) *http.Request {
	switch strings.Join(r.Header["Accept-Encoding"], ",") {
	case "", "gzip", "identity":
		return r
	}
	coding := "identity"
	if replayAcceptsGzip(r.Header) {
		coding = "gzip"
	}
	r.Header = maps.Clone(r.Header)
	r.Header.Set("Accept-Encoding", coding)
	return r
}

// replayBody undoes the gzip of inner middleware for a retry that, unlike the
// first request, does not accept it. It changes the stored header to match.
func replayBody(stored http.Header, body *inflight.Spool, r *http.Request) io.Reader {
	if strings.EqualFold(stored.Get("Content-Encoding"), "gzip") && !replayAcceptsGzip(r.Header) {
		if plain, err := gzip.NewReader(body.Reader()); err == nil {
			stored.Del("Content-Encoding")
			return plain
		}
	}
	return body.Reader()
}

func replayAcceptsGzip(h http.Header) bool {
	wildcard := false
	for item := range strings.SplitSeq(strings.ToLower(strings.Join(h["Accept-Encoding"], ",")), ",") {
		coding, weight, _ := strings.Cut(strings.ReplaceAll(item, " ", ""), ";q=")
		q, err := strconv.ParseFloat(weight, 64)
		switch accepted := err != nil || q > 0; coding {
		case "gzip":
			return accepted
		case "*":
			wildcard = accepted
		}
	}
	return wildcard
}
