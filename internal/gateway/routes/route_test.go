package routes

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

const none, refused = "none", "400"

// expectRoutes takes requests such as "POST host /target Name:value", by the path
// of the route that they must take.
func expectRoutes(t *testing.T, table *Table, cases map[string][]string) {
	t.Helper()
	for want, requests := range cases {
		for _, request := range requests {
			parts, got := strings.Split(request, " "), none
			r := Request{Method: parts[0], Host: parts[1], Target: parts[2], Header: http.Header{}, Peer: "10.0.0.1:1"}
			for _, header := range parts[3:] {
				name, value, _ := strings.Cut(header, ":")
				r.Header.Add(name, value)
			}
			if m, refusal := table.Route(r); refusal != nil {
				got = fmt.Sprint(refusal.Status)
			} else if m.Route != nil {
				got = m.Route.Path.String()
			}
			if got != want {
				t.Errorf("%s takes %s, want %s", request, got, want)
			}
		}
	}
}

func gets(targets ...string) (requests []string) {
	for _, target := range targets {
		requests = append(requests, "GET a "+target)
	}
	return requests
}

func TestRoute(t *testing.T) {
	table := load(t, `
trusted_proxies: 10.0.0.0/8
routes:
  - {path: /orders/export, methods: GET}
  - {path: /orders/*, methods: [GET, POST]}
  - {path: "/t/{id}/*/items"}
  - {path: /café/*, host: "*.shop.example"}
  - {path: /, host: "[::1]"}
`)
	expectRoutes(t, table, map[string][]string{
		"/orders/export": {"GET a /orders/export", "HEAD a /orders/export/?x=1"},
		"/orders/*": {
			"POST a /orders/export", "post a /orders", "POST a /orders/", "POST a /orders/1/2/3", "POST a /orders?next=/../x",
			"POST a /x/../orders", "POST a /x/y/../../orders/./1", "POST a /x/%2e%2E/orders", "POST a /x%2f..%2forders",
			"POST a /x/..;/orders", `POST a /x\..\orders`, "POST a /orders#x", "POST a http://other/orders/1?x",
			"PUT a /orders X-HTTP-Method-Override:post", "PUT a /orders X-HTTP_Method:POST", "PUT a /orders?a=1&%5Fmethod=POST",
			"PUT a /orders?+.method%00x=POST",
		},
		"/t/{id}/*/items": {"PUT a /t/1/x/items", "PUT a /t/a%2Fb/x/items", "PUT a /t/a;b/x./items"},
		"/café/*": {
			"GET a.b.shop.example /caf%C3%A9", "GET A.Shop.Example.:8443 /CAF%C3%89/1", "GET a.shop.example:1:2 /café", "GET  /café",
			"GET a http://a.shop.example/café", "GET a /café X-Forwarded-Host:b,a.shop.example",
		},
		"/": {"GET [::1]:80 /", "GET [::1] http://a", "OPTIONS [::1] *"},
		none: {
			"DELETE a /orders", "GET a /ordersx", "GET a /%256frders", "GET a /orders.d/x", "GET a /a/../b", "GET a /t/1/items",
			"GET a /t/1/x/items/2", "GET shop.example /café", "GET myshop.example /café", "GET [::1] /x",
		},
		refused: gets("", "orders", "/orders/%zz", "/orders%", "/../orders", strings.Repeat("/a;b//c%2Fd", 4000), "/a/%2e%2e/..;/b", "/a//../../b", `/a;b/%61\c%5Cd%2Fe./f//../g#h`),
	})
	plain := Request{Method: "PUT", Host: "a:80", Target: "/t/1/x/items.json?q", Header: http.Header{"Accept": {"*/*"}}}
	if n := testing.AllocsPerRun(10, func() { _, _ = table.Route(plain) }); n > 0 {
		t.Errorf("Route allocates %v times", n)
	}
}

const limits = `
policies:
  slow: {limits: [{name: n, limit: 5, period: 1m}]}
  fast: {limits: [{name: n, limit: 20, period: 1s}, {name: m, limit: 1e7, period: month}]}
`

// spellings are those that some server takes for /name, and some other does not.
func spellings(name string) []string {
	return gets(
		"/"+strings.ToUpper(name), "/"+name+";v=1", "/;v=1/"+name, "//"+name, "/"+name+"//", "/./"+name, "/"+name+"/.",
		fmt.Sprintf("/%%%x%s", name[0], name[1:]), "/"+name+"%2F", "/%2f"+name, `/\`+name, "/"+name+"%5c",
		"/"+name+".json", "/"+name+".", "/"+name+"%20", "/"+name+".%20./", "/"+strings.ToUpper(name)+".JSON;a/",
	)
}

func TestNoSpellingAvoidsARoute(t *testing.T) {
	for _, rest := range []string{"", ", {path: /*, limit: fast}"} {
		table := load(t, limits+"routes: [{path: /login, limit: slow}"+rest+"]")
		expectRoutes(t, table, map[string][]string{"/login": spellings("login")})
	}
}

func TestNoSpellingEarnsALaxerRoute(t *testing.T) {
	for routes, want := range map[string]string{
		"{path: /open}, {path: /*, limit: slow}":                                       "/*",
		"{path: /open}, {path: /*, idempotency: true}":                                 "/*",
		"{path: /open, cache: true}, {path: /*}":                                       "/*",
		"{path: /open}, {path: /*, cache: true}":                                       "/open",
		"{path: /open}, {path: /*, tenant: {header: A, required: true}}":               "/*",
		"{path: /open, limit: slow}, {path: /*, limit: {policy: slow, cost: 2}}":       "/*",
		"{path: /open, limit: {policy: slow, dry_run: true}}, {path: /*, limit: fast}": refused,
		"{path: /open, limit: fast}, {path: /*, limit: slow}":                          refused,
		"{path: /open, limit: slow}, {path: /*, idempotency: true}":                    refused,
		"{path: /open, limit: {policy: x, external: true}}, {path: /*, limit: fast}":   refused,
	} {
		t.Run(routes, func(t *testing.T) {
			table := load(t, limits+"routes: ["+routes+"]")
			expectRoutes(t, table, map[string][]string{want: spellings("open")})
			expectRoutes(t, table, map[string][]string{"/open": gets("/open", "/open/", "/open?a=/../;#"), "/*": gets("/a.b/C;d/e%20f%2Fg//")})
		})
	}
}

func TestNoSpellingAvoidsAToken(t *testing.T) {
	t.Setenv("JWT_SECRET", jwtSecret)
	table := load(t, "{jwt: {secret_env: JWT_SECRET}, routes: [{path: /health}, {path: /*, methods: OPTIONS}, {path: /*, token: required}]}")
	requests := []Request{{Method: "options", Target: "/a"}, {Method: "OPTIONS", Target: "/a?_method=DELETE"}}
	for _, request := range spellings("health") {
		requests = append(requests, Request{Method: "GET", Target: strings.Fields(request)[2]})
	}
	for _, r := range requests {
		m, _ := table.Route(r)
		if _, refusal := table.Identify(t.Context(), m, nil); refusal == nil || refusal.Type != problem.TokenMissing {
			t.Errorf("%s %s: %v", r.Method, r.Target, refusal)
		}
	}
}

func TestAPathCannotClimbBetweenRoutes(t *testing.T) {
	expectRoutes(t, load(t, limits+"routes: [{path: /health}, {path: /orders/*, limit: slow}, {path: /catalog/*, cache: true}]"), map[string][]string{
		refused: gets(
			"/orders//../7", "/health#/../orders/7", "/x#/../orders/7", "/orders/../health", "/orders/../x", "/orders/..%2Fhealth",
			"/orders/%2e%2e/x", "/orders/..;/x", `/orders/..\x`, "/orders/..%20/x", "/account/../catalog/1",
		),
		"/orders/*": gets("/orders/a/../7", "/orders/a..%2Fb", "/orders/a..b/..."),
	})
}

func TestAnOverrideGetsNoSecondAllowance(t *testing.T) {
	table := load(t, limits+"routes: [{path: /a, methods: PUT, limit: slow}, {path: /a/*, methods: POST, limit: fast}, {path: /*}]")
	expectRoutes(t, table, map[string][]string{
		refused: {"POST a /a X-Method-Override:PUT", "POST a /b X-Method-Override:a,b,c,d,e,f,g,h,PUT"},
		"/a/*":  {"POST a /a X-Method-Override:GET", "POST a /a X-Method-Override:POST"},
		"/a":    {"PATCH a /a X-Method-Override:PUT"},
	})
}

func TestAPlaceholderNamesOneTenant(t *testing.T) {
	expectRoutes(t, load(t, "routes: [{path: '/t/{org}/*', tenant: {path: org}}, {path: '/u/{id}', caller: {path: id}}]"), map[string][]string{
		refused: gets(
			"/t/acme;1/a", "/t/acme%2F1/a", `/t/acme\1/a`, "/t/acme./a", "/t/acme%20/a", "/t/mine/../acme/a", "/t/./acme/a",
			"/t/acme#1/a", "/t/mine/..%2Facme", "/u/ann.json", "/u/ann;1", "/u/ann.",
		),
		"/t/{org}/*": gets("/t/acme/a;1", "/T/%61cme/a.json", "/t/acme.com/a%2Fb", "/t/a%20b/c", "/t/acme/a/../b"),
		"/u/{id}":    gets("/u/ann@example.com", "/u/auth0%7C1/", "/u/a%3Bb"),
	})
}

func TestTheFileMaySayHowTheServiceTakesCase(t *testing.T) {
	const routes = limits + "routes: [{path: /open}, {path: /login, limit: slow}, {path: /*, limit: fast}]\nignore_path_case: "
	expectRoutes(t, load(t, routes+"true"), map[string][]string{"/open": gets("/Open"), "/login": gets("/Login")})
	expectRoutes(t, load(t, routes+"false"), map[string][]string{"/*": gets("/Open", "/Login")})
}

// Counters are stored under this name, so a change would make every quota whole.
func TestInlineCountersKeepTheirStoredName(t *testing.T) {
	table := load(t, "routes: [{path: /Orders/*, host: Shop.Example, methods: [POST, GET], limit: {limits: [{name: n, limit: 1, period: month}]}}]")
	if got := table.Config.Routes[0].Limits[0].Policy; got != "route-829a1c4f0a66" {
		t.Errorf("the counters are named %s", got)
	}
}
