package routes

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/problem"
	"github.com/penstock-gateway/penstock/internal/routes/match"
	"github.com/penstock-gateway/penstock/internal/testkit"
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

func TestFind(t *testing.T) {
	table := load(t, `
routes:
  - {path: /orders/export, methods: GET}
  - {path: /orders/*, methods: [GET, POST]}
  - {path: "/t/{id}/*/items"}
  - {path: /café/*, host: "*.shop.example"}
  - {path: /, host: "[::1]"}
`)
	for want, requests := range map[string][]string{
		"/orders/export": {"GET a /orders/export", "HEAD a /orders/export/?x=1"},
		"/orders/*": {
			"POST a /orders/export", "post a /orders", "POST a /orders/", "POST a /orders/1/2/3", "POST a /orders?next=/../x",
			"POST a //orders", "POST a /x/../orders", "POST a /../../orders/./1", "POST a /%6frders", "POST a /x/%2e%2E/orders",
			"POST a /orders%2F1", "POST a /x%2f..%2forders", "POST a /orders/..%2Fhealth", "POST a /orders#x",
			"POST a http://other/orders/1?x",
		},
		"/t/{id}/*/items": {"PUT a /t/1/x/items", "PUT a /t/a%2Fb/x/items"},
		"/café/*":         {"GET a.b.shop.example /caf%C3%A9", "GET A.Shop.Example.:8443 /café/1"},
		"/":               {"GET [::1]:80 /", "GET [::1] http://a", "OPTIONS [::1] *"},
		"": {
			"DELETE a /orders", "GET a /ordersx", "GET a /Orders", "GET a /orders/../health", "GET a /%256frders",
			"GET a /t/1/items", "GET a /t/1/x/items/2", "GET shop.example /café", "GET myshop.example /café", "GET [::1] /x",
		},
	} {
		for _, request := range requests {
			parts, got := strings.Fields(request), ""
			m, err := Find(table.Config, parts[0], parts[1], parts[2])
			if m.Route != nil {
				got = m.Route.Path.String()
			}
			if err != nil || got != want {
				t.Errorf("%s takes %q (%v), want %q", request, got, err, want)
			}
		}
	}
	for _, target := range []string{"", "orders", "/orders/%zz", "/orders%"} {
		if _, err := Find(table.Config, "GET", "a", target); !errors.Is(err, match.ErrTarget) {
			t.Errorf("%q: %v", target, err)
		}
	}
	if m, _ := Find(load(t, "{ignore_path_case: true, routes: [{path: /orders}]}").Config, "GET", "a", "/ORDERS"); m.Route == nil {
		t.Error("ignore_path_case has no effect")
	}
	if n := testing.AllocsPerRun(10, func() { _, _ = Find(table.Config, "PUT", "a:80", "/t/1/x/items?q") }); n > 0 {
		t.Errorf("Find allocates %v times", n)
	}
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
		{"/claim", bearer(t, `{"sub":"ann","org":{"id":7}}`), "7/ann", ""},
		{"/claim", bearer(t, `{"sub":"ann"}`), "/", problem.TokenInvalid},
		{"/claim", nil, "/", problem.TokenMissing},
		{"/optional", nil, "/", ""},
		{"/optional", bearer(t, `{"sub":"ann","exp":1}`), "/", problem.TokenInvalid},
	} {
		m, _ := Find(table.Config, "GET", "a", c.target)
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

func TestAnEncodedSlashCannotClimbToAnotherRoute(t *testing.T) {
	table := load(t, "routes: [{path: /health}, {path: /public/*}, {path: '/files/{name}'}, {path: /*}]")
	for _, target := range []string{"/orders/..%2Fhealth", "/orders/1%2f%2e%2e%2F..%2Fhealth", "/public/..%2Forders", "/public/x%2F..%2F.."} {
		if m, err := Find(table.Config, "GET", "a", target); !errors.Is(err, match.ErrTarget) {
			t.Errorf("%s takes route %d, error %v", target, m.Index, err)
		}
	}
	for target, want := range map[string]int{"/files/a%2Fb": 2, "/files/a..%2Fb": 2, "/public/a/..%2Fb": 1, "/a/..%2Fb": 3} {
		if m, err := Find(table.Config, "GET", "a", target); err != nil || m.Index != want {
			t.Errorf("%s takes route %d, error %v; want %d", target, m.Index, err, want)
		}
	}
}
