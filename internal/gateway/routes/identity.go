package routes

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/jwtauth"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// An Identity says whose request it is. Each part may be empty.
type Identity struct {
	Tenant, Caller string
	Token          *jwtauth.Token // verified
}

// Identify finds the tenant and caller of a request on its route. If the request
// may not go on, it returns the answer for [Refuse].
func (t *Table) Identify(ctx context.Context, m Match, header http.Header) (id Identity, refusal *problem.Problem) {
	if id.Token, refusal = t.token(ctx, m.token, header); refusal != nil {
		return Identity{}, refusal
	}
	if id.Tenant, refusal = m.read("tenant", &m.Route.Tenant, header, id.Token); refusal != nil {
		return Identity{}, refusal
	}
	if id.Caller, refusal = m.read("caller", &m.Route.Caller, header, id.Token); refusal != nil {
		return Identity{}, refusal
	}
	return id, nil
}

// Claims returns what revocation goes by. The identity must have a token.
func (id Identity) Claims() core.TokenClaims {
	return core.TokenClaims{ID: id.Token.ID, Subject: id.Token.Subject, IssuedAt: id.Token.IssuedAt, Expires: id.Token.Expires}
}

// Refuse sends a refusal from [Table.Identify].
func Refuse(w http.ResponseWriter, refusal *problem.Problem) {
	refusal.Challenge(w.Header())
	refusal.Write(w)
}

func (t *Table) token(ctx context.Context, rule config.TokenRule, header http.Header) (*jwtauth.Token, *problem.Problem) {
	if rule == "" {
		return nil, nil
	}
	token, err := t.verifier.Authenticate(ctx, header)
	switch missing := errors.Is(err, jwtauth.ErrNoToken); {
	case err == nil, missing && rule == config.TokenOptional:
		return token, nil
	case missing:
		return nil, problem.New(problem.TokenMissing, "")
	case errors.Is(err, jwtauth.ErrNoKeys):
		return nil, problem.New(problem.TokenKeysUnavailable, "The request was not run.").After(jwtauth.RetryEvery)
	}
	return nil, problem.New(problem.TokenInvalid, "Refused because "+err.Error()+".")
}

// read returns the tenant or the caller, whichever role says.
func (m Match) read(role string, s *config.Source, header http.Header, token *jwtauth.Token) (string, *problem.Problem) {
	value := s.Value
	switch {
	case s.Path != "":
		value = m.placeholder(s.Path)
	case s.Claim != "" && token != nil:
		value = token.Claim(s.Claim)
	case s.Header != "":
		// With two, the one that is charged might not be the one that is served.
		if lines := header[s.Header]; len(lines) > 1 {
			return "", unusable(role, s, "is repeated")
		} else if hasTwin(header, s.Header) {
			return "", unusable(role, s, "is also sent with an underscore for a dash, or the reverse")
		} else if len(lines) == 1 {
			value = lines[0]
		}
	}
	switch {
	case value == "" && s.Required:
		return "", unusable(role, s, "is missing")
	case value != "" && s.Hash:
		sum := sha256.Sum256([]byte(value))
		return hex.EncodeToString(sum[:]), nil
	case len(value) > core.MaxIdentitySize:
		return "", unusable(role, s, fmt.Sprintf("is longer than %d bytes", core.MaxIdentitySize))
	}
	return value, nil
}

// hasTwin reports whether there is another header that the service may take for this one.
func hasTwin(header http.Header, name string) bool {
	for other := range header {
		if other != name && format.SameHeader(other, name) {
			return true
		}
	}
	return false
}

func unusable(role string, s *config.Source, why string) *problem.Problem {
	kind := problem.Malformed
	if s.Claim != "" {
		kind = problem.TokenInvalid
	}
	p := problem.New(kind, fmt.Sprintf("The %s, which names the %s, %s.", s, role, why))
	p.Field = role
	return p
}
