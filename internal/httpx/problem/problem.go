// Package problem writes Penstock's own errors as RFC 9457 problem details.
// Each cause has its own type, so a client can tell them from each other and
// from an application's answers with the same status.
package problem

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"
)

// ContentType is the media type of a problem.
const ContentType = "application/problem+json"

// A Problem is one error answer. It is also an error and an [http.Handler].
type Problem struct {
	Type   Type   `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail,omitempty"`

	Field          string   `json:"field,omitempty"`             // the input that was wrong
	Limit          string   `json:"limit,omitempty"`             // the limit that refused; of several, the slowest to recover
	Violated       []string `json:"violated-policies,omitempty"` // every limit that refused
	OriginalStatus int      `json:"original_status,omitempty"`   // of an answer too large to store

	// RetryAfter, if positive, is sent as the Retry-After header.
	RetryAfter time.Duration `json:"-"`
}

// New returns a problem with the title and status of its type.
func New(t Type, detail string) *Problem {
	status, title := t.describe()
	return &Problem{Type: t, Title: title, Status: status, Detail: detail}
}

// After sets RetryAfter and returns p.
func (p *Problem) After(d time.Duration) *Problem {
	p.RetryAfter = d
	return p
}

func (p *Problem) Error() string {
	if p.Detail == "" {
		return p.Title
	}
	return p.Title + ": " + p.Detail
}

// Challenge sets the header that RFC 6750 wants beside a refused token.
func (p *Problem) Challenge(h http.Header) {
	switch p.Type {
	case TokenMissing, APIKeyMissing:
		h.Set("WWW-Authenticate", "Bearer")
	case APIKeyScope:
		h.Set("WWW-Authenticate", `Bearer error="insufficient_scope"`)
	case TokenInvalid, TokenRevoked, APIKeyInvalid:
		h.Set("WWW-Authenticate", `Bearer error="invalid_token"`)
	}
}

// SetRetryAfter sets the Retry-After header, if the problem has a time to wait.
func (p *Problem) SetRetryAfter(h http.Header) {
	if p.RetryAfter > 0 {
		h.Set("Retry-After", strconv.FormatInt(Seconds(p.RetryAfter), 10))
	}
}

// Write sends the problem as the whole response.
func (p *Problem) Write(w http.ResponseWriter) {
	body := p.Render(w.Header())
	w.WriteHeader(p.Status)
	_, _ = w.Write(body) // a client that has left needs no answer
}

// Render sets the headers of the problem's response, and returns its body.
func (p *Problem) Render(h http.Header) []byte {
	body, _ := json.Marshal(p) // strings and integers always marshal
	h.Set("Content-Type", ContentType)
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	p.SetRetryAfter(h)
	return append(body, '\n')
}

func (p *Problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) { p.Write(w) }

// Seconds returns d in whole seconds, rounded up so that a client that waits
// so long is never early.
func Seconds(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Second) + 1
}
