package routes

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func load(t *testing.T, text string) *Table {
	t.Helper()
	cfg, err := config.Load(testkit.WriteFile(t, "penstock.yaml", text))
	if err != nil {
		t.Fatal(err)
	}
	table, err := New(cfg, nil)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestPatternsThatCannotWork(t *testing.T) {
	for pattern, want := range map[string]string{
		"/orders*": "whole segment", "/{rest...}": "whole segment", "/o/:id": "written {id}", "/a?b=1": "query",
		"/a/../b": "never match", "/a%2Fb": "never match", "/100%": "%25", "/{a}/{a}": "twice", "https://a/b": "is a URL",
	} {
		if _, err := match.ParsePath(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pattern, err, want)
		}
	}
	for _, pattern := range []string{"a.example:8080", "https://a.example", "a.*.example", "a.example/b", "bücher.example"} {
		if host, err := match.ParseHost(pattern); err == nil {
			t.Errorf("%s was taken for %q", pattern, host)
		}
	}
}

const jwtSecret = "thirty-two bytes of HMAC secret."

func bearer(t *testing.T, claims string) http.Header {
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: []byte(jwtSecret)}, nil)
	signed, err := signer.Sign([]byte(claims))
	if err != nil {
		t.Fatal(err)
	}
	raw, _ := signed.CompactSerialize()
	return http.Header{"Authorization": {"Bearer " + raw}}
}

func TestIdentify(t *testing.T) {
	t.Setenv("JWT_SECRET", jwtSecret)
	table := load(t, `
jwt: {secret_env: JWT_SECRET}
routes:
  - {path: /header, tenant: {header: x-tenant, required: true}, caller: {header: X-Api-Key, hash: true}}
  - {path: "/path/{org}", tenant: {path: org}, caller: {value: batch}}
  - {path: /claim, tenant: {claim: org.id, required: true}, caller: {claim: sub}}
  - {path: /optional, caller: {claim: sub}, token: optional}
`)
	for _, c := range []struct {
		target  string
		header  http.Header
		want    string
		refusal problem.Type
	}{
		{"/header", http.Header{"X-Tenant": {"acme"}}, "acme/", ""},
		{"/header", http.Header{"X-Tenant": {"acme"}, "X-Api-Key": {"abc"}}, "acme/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", ""},
		{"/header", nil, "/", problem.Malformed},
		{"/header", http.Header{"X-Tenant": {"mine", "acme"}}, "/", problem.Malformed},
		{"/header", http.Header{"X-Tenant": {strings.Repeat("a", 513)}}, "/", problem.Malformed},
		{"/path/other/../%61cme", nil, "acme/batch", ""},
		{"/claim", bearer(t, `{"sub":"ann","org":{"id":7},"exp":1e10}`), "7/ann", ""},
		{"/claim", bearer(t, `{"sub":"ann","exp":1e10}`), "/", problem.TokenInvalid},
		{"/claim", bearer(t, `{"sub":"ann","org":{"id":7}}`), "/", problem.TokenInvalid},
		{"/header", http.Header{"X-Tenant": {"acme"}, "X_tenant": {"other"}}, "/", problem.Malformed},
		{"/claim", nil, "/", problem.TokenMissing},
		{"/optional", nil, "/", ""},
		{"/optional", bearer(t, `{"sub":"ann","exp":1}`), "/", problem.TokenInvalid},
	} {
		m, _ := table.Route(Request{Method: "GET", Target: c.target})
		id, refusal := table.Identify(t.Context(), m, c.header)
		var kind problem.Type
		if refusal != nil {
			kind = refusal.Type
			w := httptest.NewRecorder()
			Refuse(w, refusal)
			if challenged := w.Header().Get("WWW-Authenticate") != ""; challenged != (w.Code == http.StatusUnauthorized) {
				t.Errorf("%s: status %d with %v", c.target, w.Code, w.Header())
			}
		}
		if got := id.Tenant + "/" + id.Caller; got != c.want || kind != c.refusal {
			t.Errorf("%s with %v: got %s, %v; want %s, %s", c.target, c.header, got, refusal, c.want, c.refusal)
		}
	}
}
