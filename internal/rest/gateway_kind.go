package rest

import (
	"net/http"
	"strings"

	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// A gatewayKind is one way of asking, and of wanting to be answered.
type gatewayKind int

const (
	noGateway gatewayKind = iota
	forwardAuth
	nginxAuthRequest
	envoyExtAuthz
)

const envoyPrefix = "/v1/gateway/envoy"

func gatewayKindOf(r *http.Request) gatewayKind {
	switch path := match.RawPath(r.RequestURI); {
	case path == "/v1/gateway/forward-auth":
		return forwardAuth
	case path == "/v1/gateway/nginx":
		return nginxAuthRequest
	case path == envoyPrefix, strings.HasPrefix(path, envoyPrefix+"/"):
		return envoyExtAuthz
	}
	return noGateway
}

// An originalRequest is the end user's request that a check is about.
type originalRequest struct{ method, host, target string }

// original never reads the check's query, to which Caddy appends the end user's.
func (kind gatewayKind) original(r *http.Request) (originalRequest, *problem.Problem) {
	if kind == envoyExtAuthz {
		_, target, _ := strings.Cut(r.RequestURI, envoyPrefix)
		if !strings.HasPrefix(target, "/") {
			target = "/" + target
		}
		return originalRequest{r.Method, r.Host, target}, nil
	}
	method, host, target := r.Header["X-Forwarded-Method"], r.Header["X-Forwarded-Host"], r.Header["X-Forwarded-Uri"]
	// A guess here would match no route, and so let every request pass. A gateway
	// that adds its value to the client's sends two lines, or a list in one.
	if len(method) != 1 || len(target) != 1 || len(host) > 1 ||
		method[0] == "" || strings.Contains(method[0], ",") || strings.Contains(target[0], ", ") {
		return originalRequest{}, problem.New(problem.Malformed,
			"The gateway must send X-Forwarded-Method, X-Forwarded-Host and X-Forwarded-Uri, once each.")
	}
	return originalRequest{method[0], firstValue(r.Header, "X-Forwarded-Host"), target[0]}, nil
}

// refuse answers that the end user's request may not pass.
func (kind gatewayKind) refuse(w http.ResponseWriter, refusal *problem.Problem) {
	refusal.Challenge(w.Header())
	// To nginx, any refusal but 401 and 403 is a failure of the check.
	if kind == nginxAuthRequest && refusal.Status != http.StatusUnauthorized && refusal.Status < 500 {
		refusal.Status = http.StatusForbidden
	}
	kind.fail(w, refusal)
}

// fail sends a problem. For nginx it leaves out the body, which nginx would not
// read but close the connection over.
func (kind gatewayKind) fail(w http.ResponseWriter, p *problem.Problem) {
	if kind != nginxAuthRequest {
		p.Write(w)
		return
	}
	w.Header().Set("Penstock-Problem", string(p.Type))
	p.SetRetryAfter(w.Header())
	w.WriteHeader(p.Status)
}
