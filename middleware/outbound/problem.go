package outbound

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

const maxProblem = 64 << 10

// A Problem is an answer that reports an error, with its details if it follows RFC 9457.
type Problem struct {
	Type   ProblemType `json:"type"` // empty for any other answer
	Title  string      `json:"title"`
	Detail string      `json:"detail"`
	Limit  string      `json:"limit"` // the limit that refused

	Status     int           `json:"-"`
	RetryAfter time.Duration `json:"-"` // zero if the answer names no time
}

func (p *Problem) Error() string {
	text := fmt.Sprintf("%d %s", p.Status, cmp.Or(p.Title, http.StatusText(p.Status)))
	if p.Detail != "" {
		text += ": " + p.Detail
	}
	return text
}

// Is reports whether target is the problem's type.
func (p *Problem) Is(target error) bool { return target == p.Type }

// Check returns a [*Problem] for a status of 400 or more, and otherwise nil. The
// body can still be read from its start.
func Check(resp *http.Response) error {
	if resp.StatusCode < http.StatusBadRequest {
		return nil
	}
	return problemOf(resp)
}

func problemOf(resp *http.Response) *Problem {
	p := &Problem{Status: resp.StatusCode}
	p.RetryAfter, _ = retryAfter(resp.Header, time.Now())
	if media, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); media != problem.ContentType {
		return p
	}
	head, _ := io.ReadAll(io.LimitReader(resp.Body, maxProblem)) // whoever reads on meets the error again
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), resp.Body), resp.Body}
	_ = json.Unmarshal(head, p) // RFC 9457 has a member of the wrong type ignored
	return p
}

// An UnknownError says that [Retry] has given up on a request that may have run. It
// matches [OutcomeUnknown]. If you send the request again, do so with the same key.
type UnknownError struct {
	Key string
	Err error // of the last attempt
}

func (e *UnknownError) Error() string {
	return fmt.Sprintf("the request with the idempotency key %s may have run: %v", e.Key, e.Err)
}

func (e *UnknownError) Unwrap() []error { return []error{e.Err, OutcomeUnknown} }
