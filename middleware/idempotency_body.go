package middleware

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// takeIn does what must precede the claim of a request with a key.
func (op *operation) takeIn(w http.ResponseWriter, r *http.Request) *problem.Problem {
	if inflight.Admit(op.holder(r)) != nil {
		return noRoom() // once the handler has run, its answer is kept whatever that takes
	}
	if p := op.readBody(w, r); p != nil || op.NoFingerprint {
		return p
	}
	return op.takeFingerprint(r)
}

func (op *operation) holder(r *http.Request) string { return holderOf(r, op.tenant, op.caller) }

func (op *operation) readBody(w http.ResponseWriter, r *http.Request) *problem.Problem {
	if op.bodyRead || r.Body == nil || r.Body == http.NoBody {
		return nil
	}
	op.body.Client = op.holder(r)
	if p := receiveBody(w, r, &op.body, op.MaxRequestSize); p != nil {
		return p
	}
	op.bodyRead = true
	if op.NoFingerprint {
		return nil
	}
	// A multipart parser may leave the end of the body unread.
	if r.MultipartForm != nil || op.body.Size() == 0 && (r.ContentLength > 0 || len(r.PostForm) > 0) {
		var err error
		if op.form, err = parsedForm(r); err != nil {
			// Every body would look the same, and a different request get a replay.
			return problem.New(problem.Misconfigured, "The body was consumed before the idempotency middleware could read it.")
		}
	}
	return nil
}

// receiveBody reads the body of r, which may have up to limit bytes.
func receiveBody(w http.ResponseWriter, r *http.Request, into *inflight.Spool, limit int64) *problem.Problem {
	if r.ContentLength > limit {
		return bodyTooLarge(limit)
	}
	err := into.Receive(http.MaxBytesReader(w, r.Body, limit), r.ContentLength, func() {
		_ = http.NewResponseController(w).SetReadDeadline(time.Unix(1, 0))
	})
	if errors.Is(err, inflight.ErrFull) {
		return noRoom()
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return bodyTooLarge(tooLarge.Limit)
	}
	if err != nil {
		return problem.New(problem.Malformed, "The body could not be read to its end.")
	}
	return nil
}

func bodyTooLarge(limit int64) *problem.Problem {
	return problem.New(problem.TooLarge, fmt.Sprintf("The body may have at most %d bytes.", limit))
}

// parsedForm stands in for a body that outer middleware has parsed as a form,
// as a check against request forgery does.
func parsedForm(r *http.Request) ([]byte, error) {
	files := make(url.Values)
	if r.MultipartForm != nil {
		for name, uploads := range r.MultipartForm.File {
			for _, upload := range uploads {
				sum, err := digestUpload(upload)
				if err != nil {
					return nil, err
				}
				files[name] = append(files[name], upload.Filename, sum)
			}
		}
	}
	if len(r.PostForm) == 0 && len(files) == 0 {
		return nil, errors.New("the request has no parsed form")
	}
	return []byte(r.PostForm.Encode() + "\n" + files.Encode()), nil
}

func digestUpload(upload *multipart.FileHeader) (string, error) {
	file, err := upload.Open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return string(sum.Sum(nil)), err
}

func (op *operation) takeFingerprint(r *http.Request) *problem.Problem {
	if op.form != nil {
		op.fingerprint = fingerprintOf(r, "text/plain", op.form)
		return nil
	}
	if op.body.View(op.ctx, func(body []byte) error {
		op.fingerprint = fingerprintOf(r, r.Header.Get("Content-Type"), body)
		return nil
	}) != nil {
		return noRoom()
	}
	return nil
}

func fingerprintOf(r *http.Request, contentType string, body []byte) string {
	return format.Fingerprint(r.Method, format.ServiceOf(r.Context()).Host+format.Target(r), contentType, body)
}

// putBodyBack leaves r with its body still to be read.
func (op *operation) putBodyBack(r *http.Request) {
	if op.bodyRead {
		r.Body = io.NopCloser(op.body.Reader())
	}
}
