package routes

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/rs/cors"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// ownHeaders are those that Penstock adds to answers, and a page may read.
var ownHeaders = []string{
	"Retry-After", "RateLimit", "RateLimit-Policy", "X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset",
	"Idempotent-Replayed", "Cache-Status", "WWW-Authenticate", "X-Request-Id",
}

// addCORS prepares a section, which may be nil or known already.
func (t *Table) addCORS(c *config.CORS) {
	if c == nil || t.cors[c] != nil {
		return
	}
	options := cors.Options{
		AllowedOrigins: c.Origins, AllowCredentials: c.Credentials, AllowedMethods: c.Methods, AllowedHeaders: c.Headers,
		ExposedHeaders: slices.Concat(ownHeaders, c.Expose),
		MaxAge:         cmp.Or(int(problem.Seconds(c.MaxAge)), -1), // which is its way to say 0
	}
	if c.Headers == nil {
		options.AllowedHeaders = []string{"*"}
	}
	t.cors[c] = cors.New(options)
}

// corsOf returns the section for a request, or nil. Without a route it is the file's.
func (t *Table) corsOf(m Match) *config.CORS {
	if m.Route == nil {
		return t.Config.CORS
	}
	return m.Route.CORS
}

// CORS returns the CORS headers for the answer to a request, or nil if that is left
// to the service. They allow nothing unless [Allows] says so.
func (t *Table) CORS(m Match, r Request) http.Header {
	section := t.corsOf(m)
	if section == nil {
		return nil
	}
	answer := headerOnly{}
	t.cors[section].HandlerFunc(answer, &http.Request{Method: r.Method, Header: r.Header})
	return http.Header(answer)
}

// Allows reports whether the headers from [Table.CORS] let the page through.
func Allows(cors http.Header) bool { return cors["Access-Control-Allow-Origin"] != nil }

// headerOnly is a writer that keeps only the header.
type headerOnly http.Header

func (h headerOnly) Header() http.Header       { return http.Header(h) }
func (headerOnly) WriteHeader(int)             {}
func (headerOnly) Write(p []byte) (int, error) { return len(p), nil }

// Preflight reports whether a request is to be treated as a CORS preflight, and
// returns the route of the request that it announces. One that carries more than
// a browser sends is an ordinary request, unless the caller answers it from [Table.CORS].
func (t *Table) Preflight(r Request, answers bool) (m Match, ok bool) {
	announced := r
	if announced.Method = gate.AskedMethod(r.Method, r.Header); announced.Method == "" {
		return Match{}, false
	}
	m, refusal := t.Route(announced)
	if refusal == nil && m.Route == nil {
		m, refusal = t.Route(r)
	}
	return m, refusal == nil &&
		(answers && t.corsOf(m) != nil || gate.IsPreflight(r.Method, r.Target, r.Header, r.HasBody, t.Config.CredentialHeaders))
}
