package proxy

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
	"github.com/penstock-gateway/penstock/middleware"
)

// maxResolution leaves room for the largest response with each byte escaped.
const maxResolution = 6 * core.MaxResultSize

// resolver returns the one that a route names, which asks the upstream.
func (p *Proxy) resolver(u *upstream, s *settings.Idempotency, done <-chan struct{}) middleware.Resolver {
	if s.Resolve == "" {
		return middleware.Resolver{}
	}
	// A connection of its own cannot be one that the upstream has just closed.
	transport := u.transport.Clone()
	transport.Proxy, transport.DisableKeepAlives = nil, true
	return middleware.Resolver{
		Name: p.resolverName(u, s), Done: done,
		Ask: func(ctx context.Context, q middleware.Question) (middleware.Resolution, error) {
			request, err := u.question(ctx, s.Resolve, q)
			if err != nil {
				return middleware.Resolution{}, err
			}
			response, err := transport.RoundTrip(request)
			if err != nil {
				return middleware.Resolution{}, err
			}
			defer response.Body.Close()
			return readResolution(response)
		},
	}
}

// resolverName keeps services that share a store from being asked about each
// other's keys. A loopback address may be another service on each machine.
func (p *Proxy) resolverName(u *upstream, s *settings.Idempotency) string {
	service := s.ResolverName
	switch {
	case service != "":
	case p.privateStore:
		service = u.Name
	default:
		service = u.URL.String()
		host := u.URL.Hostname()
		if ip := net.ParseIP(host); host == "localhost" || ip.IsLoopback() || ip.IsUnspecified() {
			machine, _ := os.Hostname() // which fails only where there is none
			service += " on " + machine
		}
	}
	return fmt.Sprintf("proxy-%.12x", sha256.Sum256([]byte(s.Resolve+" "+service)))
}

// question goes to the host that the attempt went to, which may choose the service.
func (u *upstream) question(ctx context.Context, path string, q middleware.Question) (*http.Request, error) {
	body, err := json.Marshal(map[string]any{
		"key": q.Key, "tenant": q.Tenant, "caller": q.Caller, "attempt": q.Attempt, "method": q.Method, "target": q.Target,
	}, json.Deterministic(true))
	if err != nil { // it refuses to alter text that is not UTF-8
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, u.URL.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if !u.RewriteHost {
		request.Host = q.Host
	}
	return request, nil
}

func readResolution(response *http.Response) (none middleware.Resolution, err error) {
	if response.StatusCode != http.StatusOK {
		return none, fmt.Errorf("the resolver answered with the status %d", response.StatusCode)
	}
	var answer struct {
		Outcome  string         `json:"outcome"`
		Response jsontext.Value `json:"response"`
	}
	if err := json.UnmarshalRead(http.MaxBytesReader(nil, response.Body, maxResolution), &answer); err != nil {
		return none, fmt.Errorf("the resolver's answer cannot be read: %w", err)
	}
	switch given := answer.Response != nil && answer.Response.Kind() != 'n'; {
	case answer.Outcome == "not_run" && !given:
		return middleware.Resolution{NotRun: true}, nil
	case answer.Outcome != "ran" || !given:
		return none, errors.New(`the resolver's outcome must be "ran" with a response, or "not_run" without one`)
	}
	var given format.GivenResponse
	if err := json.Unmarshal(answer.Response, &given, json.RejectUnknownMembers(true)); err != nil {
		return none, fmt.Errorf("the resolver's response cannot be read: %w", err)
	}
	r, err := given.Stored()
	return middleware.Resolution{Status: r.Status, Header: r.Header, Trailer: r.Trailer, Body: r.Body}, err
}
