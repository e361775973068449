package middleware

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/keyed"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
	"github.com/penstock-gateway/penstock/internal/httpx/tally"
)

// maxAskingBody bounds a request that is read in order to make it ask for usage.
const maxAskingBody = 64 << 20

// An answerTally reads a request's usage from the body of its answer.
type answerTally struct {
	reader tally.Reader
	sums   settings.Sum // those of every unit
	holder string       // whose memory in flight the request's body takes

	trimmer *tally.Trimmer // nil unless the client is to be spared the chunk of usage
	status  int
	reading bool // the answer is of a type that can give usage
	prose   bool // it is plain text, whose words the client may have dictated
	whole   bool // the handler has run to its end
}

func parseSums(units map[string][]string) map[string]settings.Sum {
	sums := make(map[string]settings.Sum, len(units))
	for unit, items := range units {
		sums[unit], _ = settings.ParseSum(items) // they have been validated
	}
	return sums
}

func (a *answerTally) watch(sum settings.Sum) {
	a.reader.Watch(sum)
	a.sums = append(a.sums, sum...)
}

// serve runs the handler with a request that cannot keep its usage from being read.
func (a *answerTally) serve(w *limitWriter, r *http.Request, next http.Handler) {
	defer a.reader.End()
	r = withReplayableCodings(r.Clone(r.Context()))
	for _, name := range []string{"Range", "If-Range", "Upgrade"} {
		r.Header.Del(name)
	}
	if r.Method == http.MethodGet { // a 304 has no body
		r.Header.Del("If-None-Match")
		r.Header.Del("If-Modified-Since")
	}
	if endpoint := tally.EndpointOf(r, a.sums); endpoint != "" {
		body := inflight.Spool{Client: a.holder}
		defer body.Close()
		if p := a.askForUsage(w, r, endpoint, &body); p != nil {
			markUnused(r.Context())
			p.Write(w)
			return
		}
	}
	next.ServeHTTP(w, r)
	a.whole = r.Context().Err() == nil
	if a.trimmer != nil && len(a.trimmer.Rest()) > 0 {
		_, _ = w.send(a.trimmer.Rest()) // a client that has gone needs no end
	}
}

// askForUsage replaces the body of r with one that it puts in body.
func (a *answerTally) askForUsage(w *limitWriter, r *http.Request, endpoint tally.Endpoint, body *inflight.Spool) *problem.Problem {
	sent := inflight.Spool{Client: a.holder}
	defer sent.Close()
	if p := receiveBody(w.ResponseWriter, r, &sent, maxAskingBody); p != nil || sent.Size() == 0 {
		return p
	}
	err := sent.View(r.Context(), func(text []byte) error {
		asking, added, err := endpoint.Ask(text)
		if added {
			a.trimmer = new(tally.Trimmer)
			r.Header.Set("Accept-Encoding", "identity")
		}
		if asking == nil {
			*body = sent.Share()
			return err
		}
		return body.Adopt(asking)
	})
	if errors.Is(err, inflight.ErrFull) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return noRoom()
	} else if err != nil {
		return problem.New(problem.Malformed, "This request cannot be metered: "+err.Error()+".")
	}
	r.Body, r.ContentLength, r.TransferEncoding, r.GetBody = io.NopCloser(body.Reader()), body.Size(), nil, nil
	r.Header.Del("Content-Length")
	return nil
}

// begin sees the header before it is sent, and reports whether the body may give
// usage. A nil answerTally reads nothing.
func (a *answerTally) begin(status int, h http.Header) bool {
	if a == nil {
		return false
	}
	kind, _, _ := strings.Cut(strings.ToLower(h.Get("Content-Type")), ";")
	kind = strings.TrimSpace(kind)
	events := kind == "text/event-stream"
	a.status, a.prose = status, kind == "text/plain"
	a.reading = events || a.prose || kind == "" || strings.Contains(kind, "json")
	if !events {
		a.trimmer = nil
	} else if a.trimmer != nil {
		h.Del("Content-Length")
	}
	return a.reading
}

// pass reads a piece of the body, and returns what the client gets for it.
func (a *answerTally) pass(p []byte) []byte {
	if !a.reading {
		return p
	}
	if _, _ = a.reader.Write(p); a.trimmer == nil || a.reader.Compressed() {
		return p
	}
	return a.trimmer.Trim(p)
}

// amount returns what to charge for a unit, and whether the answer has settled that.
// What is in doubt can only raise the estimate.
func (a *answerTally) amount(sum settings.Sum, estimate int64) (amount int64, settled bool) {
	amount, found := a.reader.Amount(sum)
	switch {
	case !a.whole:
		return max(amount, estimate), false
	case found && a.prose:
		return max(amount, estimate), true
	case found, a.status >= http.StatusBadRequest && !keyed.GaveUp(a.status):
		return amount, true
	}
	return estimate, false
}
