package rest

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// decodeLarge reads a body that is large or of unknown length, and decodes it in its turn.
func decodeLarge(w http.ResponseWriter, r *http.Request, into any) error {
	if r.ContentLength > maxBody {
		return bodyTooLarge()
	}
	body := inflight.Spool{Client: clientaddr.Known(r)}
	defer body.Close()
	err := body.Receive(http.MaxBytesReader(w, r.Body, maxBody), r.ContentLength, func() {
		_ = http.NewResponseController(w).SetReadDeadline(time.Unix(1, 0))
	})
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return bodyTooLarge()
	}
	if err == nil {
		err = body.View(r.Context(), func(data []byte) error { return unmarshal(data, into) })
	} else if !errors.Is(err, inflight.ErrFull) {
		return bodyCutShort()
	}
	if errors.Is(err, inflight.ErrFull) {
		return problem.New(problem.Overloaded, "Too many large requests are in flight. This one was not run.").After(time.Second)
	}
	return err
}

// A spooledWriter puts a large JSON reply aside until the operation has returned,
// so that a slow reader holds it once, and on disk if memory is short.
type spooledWriter struct {
	http.ResponseWriter
	request *http.Request
	rest    *inflight.Spool // nil while writes go straight through
}

// Unwrap lets [http.ResponseController] reach deadlines and flushing.
func (w *spooledWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *spooledWriter) Write(p []byte) (int, error) {
	if w.rest == nil {
		if len(p) <= inflight.Small || w.Header().Get("Content-Type") != "application/json" {
			return w.ResponseWriter.Write(p)
		}
		w.rest = &inflight.Spool{Client: clientaddr.Known(w.request), Keep: true}
	}
	if err := inflight.Admit(w.rest.Client); err != nil {
		return 0, err
	}
	return w.rest.Write(p)
}

func (w *spooledWriter) serve(next http.Handler) {
	defer func() {
		if w.rest != nil {
			w.rest.Close()
		}
	}()
	next.ServeHTTP(w, w.request)
	if w.rest == nil {
		return
	}
	if _, err := io.Copy(w.ResponseWriter, w.rest.Reader()); err != nil {
		panic(http.ErrAbortHandler) // a cut reply must not pass for a whole one
	}
}
