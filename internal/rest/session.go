package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A session is the operations as one admitted request may use them.
type session struct {
	*Handler
	grant  access.Grant
	store  *engine.Engine // the grant's namespace
	remote string
	accept []string      // the request's header
	began  time.Duration // the uptime at admission; zero if the request is not timed
}

// Admit implements [oapi.Hooks].
func (d *Handler) Admit(w http.ResponseWriter, r *http.Request, op *oapi.Operation) (oapi.StrictServerInterface, error) {
	if r.Method == http.MethodGet {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Date", d.Node.Now().UTC().Format(http.TimeFormat)) // the times in the reply are by the store's clock
	}
	if op.Role == "" {
		return &session{Handler: d}, nil
	}
	grant, err := d.authenticate(r)
	if err != nil {
		return nil, err
	}
	if !grant.Role.Covers(op.Role) {
		return nil, problem.New(problem.Forbidden,
			fmt.Sprintf("This needs the %s role, and the access key has %s.", op.Role, grant.Role))
	}
	if err := checkQuery(r.URL.RawQuery, op.Query); err != nil {
		return nil, err
	}
	if r.URL.RawQuery != "" {
		if err := d.enter(&grant, r.URL.Query().Get("namespace")); err != nil {
			return nil, err
		}
	}
	s := &session{Handler: d, grant: grant, store: d.Engine.Namespace(grant.Namespace), remote: r.RemoteAddr, accept: r.Header["Accept"]}
	if op.Role == access.App { // an operator's searches would hide what services feel
		s.began = d.Node.Stats.Uptime()
	}
	return s, nil
}

// Leave implements [oapi.Hooks].
func (d *Handler) Leave(server oapi.StrictServerInterface) {
	if s := server.(*session); s.began != 0 {
		d.Node.Stats.Served(stats.HTTP, s.began)
	}
}

func (d *Handler) authenticate(r *http.Request) (access.Grant, error) {
	var secret string
	if header := r.Header.Get("Authorization"); header != "" {
		scheme, rest, _ := strings.Cut(header, " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return access.Grant{}, noKey()
		}
		secret = strings.TrimSpace(rest)
	}
	grant, ok := d.Node.Catalog.Authenticate(secret)
	switch {
	case ok && secret == "":
		return grant, d.refuseWebPages(r)
	case ok:
		return grant, nil
	case secret == "":
		return grant, noKey()
	}
	return grant, wrongKey()
}

func wrongKey() error {
	return problem.New(problem.Unauthorized, "The access key is wrong, or was revoked or changed.")
}

func noKey() error {
	return problem.New(problem.Unauthorized, `Send an access key as "Authorization: Bearer SECRET".`)
}

// refuseWebPages protects a server without keys from the pages in a browser on
// the same machine. Such a page shows its origin or, after DNS rebinding, its
// own name as the host. A server with keys needs no such care, as a browser
// never adds a bearer token by itself.
func (d *Handler) refuseWebPages(r *http.Request) error {
	if !d.AnyHost && !isLoopbackHost(r.Host) {
		return problem.New(problem.Forbidden,
			"Without access keys the server answers only to localhost and loopback addresses. Add a key, or start it with --insecure.")
	}
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	_, originHost, _ := strings.Cut(origin, "://")
	if origin != "" && (originHost == "" || !strings.EqualFold(originHost, r.Host)) || site == "cross-site" || site == "same-site" {
		return problem.New(problem.Forbidden, "Without access keys the server refuses requests from pages of another origin.")
	}
	return nil
}

func isLoopbackHost(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	if strings.EqualFold(host, "localhost") || host == "" { // no browser leaves it out
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}

// checkQuery refuses what the generated code would ignore: a misspelt filter
// must not quietly select everything.
func checkQuery(raw string, known []string) error {
	if raw == "" {
		return nil
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return problem.New(problem.Malformed, "The query cannot be read: "+err.Error()+".")
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return invalidField(name, "is not a query parameter of this route")
		}
	}
	return nil
}

// await runs a call that may park for up to waitMs. The wait ends early if the
// server stops or the access key is revoked.
func await[T any](ctx context.Context, s *session, waitMs int64, call func(context.Context) (T, error)) (T, error) {
	if waitMs == 0 {
		return call(ctx)
	}
	s.began = 0 // a wait that was asked for is no latency
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-s.Stopping:
			cancel(errors.Join(backend.ErrInterrupted, stopping()))
		case <-s.grant.Revoked:
			cancel(errors.Join(backend.ErrInterrupted, wrongKey()))
		case <-ctx.Done():
		}
	}()
	result, err := call(ctx)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

func (s *session) WhoAmI(context.Context, oapi.WhoAmIRequestObject) (oapi.WhoAmIResponseObject, error) {
	return oapi.WhoAmI200JSONResponse{Name: s.grant.Name, Role: oapi.Role(s.grant.Role), Namespace: s.grant.Namespace}, nil
}
