// Package remote is how the command line reaches the HTTP port of a server.
package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"unicode"
)

// A Server is where requests go.
type Server struct {
	URL    string // of the HTTP port
	Secret string // of an access key, if the server has keys
	CAFile string // PEM certificates to trust in place of the system's
}

// Validate says what is wrong with the URL or the secret, if anything is.
func (s Server) Validate() error {
	u, err := url.Parse(s.URL)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return errors.New("--url must start with http:// or https:// and name a host")
	case u.User != nil || strings.ContainsAny(s.URL, "?#"):
		return errors.New("--url may not have a user, a query or a fragment")
	case strings.ContainsAny(strings.TrimSpace(s.Secret), "\r\n\x00"):
		return errors.New("--key must be one line")
	}
	return nil
}

// A Request is one call of the REST API.
type Request struct {
	Method string // empty means GET
	Path   string // escaped, with its query
	Header http.Header
	Body   io.Reader // JSON, or nil
}

// ErrUnreachable is in the chain of an error that left a request unanswered.
var ErrUnreachable = errors.New("no answer")

// A Problem is an answer other than a success.
type Problem struct {
	Status int `json:"-"`
	Detail string
}

func (p *Problem) Error() string {
	detail := strings.Map(func(r rune) rune { // it may repeat a user's text, and goes to a terminal
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, p.Detail)
	return strings.TrimSpace(fmt.Sprintf("the server answered %d %s. %s", p.Status, http.StatusText(p.Status), detail))
}

// StatusOf returns the status of the [Problem] in err's chain, or else 0.
func StatusOf(err error) int {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p.Status
	}
	return 0
}

// Open returns the body of a successful answer. It follows no redirect and uses
// no proxy, so the secret goes only where the URL says.
func (s Server) Open(ctx context.Context, r Request) (io.ReadCloser, error) {
	transport, err := s.transport()
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, strings.TrimSuffix(s.URL, "/")+r.Path, r.Body)
	if err != nil {
		return nil, err
	}
	if r.Header != nil {
		req.Header = r.Header.Clone()
	}
	if r.Body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if s.Secret != "" {
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(s.Secret))
	}
	res, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%w from %s: %w", ErrUnreachable, s.URL, err)
	}
	if res.StatusCode/100 == 2 {
		return res.Body, nil
	}
	defer res.Body.Close()
	problem := &Problem{Status: res.StatusCode}
	_ = json.NewDecoder(io.LimitReader(res.Body, 1<<20)).Decode(problem) // without one, the status must do
	if res.StatusCode == http.StatusUnauthorized && s.Secret == "" {
		problem.Detail = "Set PENSTOCK_KEY to the secret of an access key."
	}
	return nil, problem
}

func (s Server) transport() (*http.Transport, error) {
	transport := &http.Transport{DisableKeepAlives: true}
	if s.CAFile == "" {
		return transport, nil
	}
	pem, err := os.ReadFile(s.CAFile)
	if err != nil {
		return nil, err
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", s.CAFile)
	}
	return transport, nil
}
