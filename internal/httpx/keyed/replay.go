package keyed

import (
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// Open returns the answer in a record's result, and a problem if it cannot be replayed.
func Open(result []byte) (format.Response, *problem.Problem) {
	stored, err := format.ParseResponse(result)
	switch {
	case err == nil && stored.TooLarge:
		p := problem.New(problem.ResponseTooLarge, "The answer went to the first request only. The request will not run again.")
		p.OriginalStatus = stored.Status
		return stored, p
	case err != nil || stored.Status < http.StatusOK:
		return stored, problem.New(problem.ResponseUnreadable, "The request will not run again.")
	}
	return stored, nil
}

// Replay adds the stored headers that suit a retry to dst, which holds those of outer
// middleware, and returns the body to send. It undoes the gzip of inner middleware
// for a retry that, unlike the first request, does not accept it.
func Replay(dst, stored, retry http.Header, open func() io.Reader) io.Reader {
	format.FitToRetry(stored, retry)
	if dst.Get("Access-Control-Allow-Origin") != "" { // outer middleware has answered for this origin
		stored.Del("Access-Control-Allow-Origin")
	}
	body := open()
	if strings.EqualFold(stored.Get("Content-Encoding"), "gzip") && !acceptsGzip(retry) {
		if plain, err := gzip.NewReader(open()); err == nil {
			stored.Del("Content-Encoding")
			body = plain
		}
	}
	format.MergeHeaders(dst, stored)
	dst.Set("Idempotent-Replayed", "true")
	return body
}

// Coding returns the Accept-Encoding that keeps a handler from choosing a coding
// which [Replay] could not undo, or "" if the request's own does.
func Coding(request http.Header) string {
	switch strings.Join(request["Accept-Encoding"], ",") {
	case "", "gzip", "identity":
		return ""
	}
	if acceptsGzip(request) {
		return "gzip"
	}
	return "identity"
}

func acceptsGzip(h http.Header) bool {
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
