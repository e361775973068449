package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// An Upstream is a service that the proxy forwards to.
type Upstream struct {
	Name        string         // empty for that of --upstream
	URL         *url.URL       // its path, if any, is put before each request's
	Timeout     *time.Duration // nil for that of --upstream-timeout
	TLS         *tls.Config    // nil trusts the system's authorities
	RewriteHost bool

	lostAuthority int // the line of a ca_file that is missing on this machine
}

// ParseUpstream reads the address of an upstream. Without a scheme it is plain HTTP.
func ParseUpstream(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("must be an http or https URL, such as http://127.0.0.1:8080")
	case strings.HasSuffix(u.Host, ":"): // "host:$UNSET" must not quietly mean port 80
		return nil, errors.New("has no port after its colon")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("may have a path, but no user, query or fragment")
	}
	return u, nil
}

// Trusting returns a client's configuration that trusts the authorities in PEM.
func Trusting(pem []byte) (*tls.Config, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, errors.New("holds no PEM certificate")
	}
	return &tls.Config{RootCAs: pool}, nil
}

func upstreamShape(name string, u *Upstream) shape {
	u.Name = name
	var written string
	address := text(&written).then(func(p place) {
		var err error
		if u.URL, err = ParseUpstream(written); err != nil {
			p.fail("%v", err) // without the value, which may hold a password
		}
	})
	authority := file(func(data []byte) (err error) {
		u.TLS, err = Trusting(data)
		return err
	})
	return object(
		required("url", address, "Such as http://orders:8080. Its path is put before each request's."),
		optional("timeout", present(&u.Timeout, duration), "The time to start an answer, or 0 for no limit. The default is that of --upstream-timeout."),
		optional("ca_file", authority, "A PEM file with the authority of its certificate. The default is the system's."),
		optional("rewrite_host", boolean(&u.RewriteHost), "Send its own name as Host, not the client's."),
	).or(address).then(func(p place) {
		if name == "" {
			p.fail("needs a name")
		}
		if at, named := p.find("ca_file"); named && u.URL.Scheme != "https" {
			at.fail("needs an https url")
		} else if named && u.TLS == nil {
			u.lostAuthority = at.line
		}
	})
}

// CheckUpstreams returns what keeps a proxy from serving the file, given whether
// it has an upstream for the routes that name none.
func (c *Config) CheckUpstreams(hasDefault bool) error {
	for _, u := range c.Upstreams {
		if u.lostAuthority > 0 {
			return fmt.Errorf("the ca_file on line %d cannot be read", u.lostAuthority)
		}
	}
	switch i := slices.IndexFunc(c.Routes, func(r Route) bool { return r.Upstream == "" }); {
	case hasDefault:
	case len(c.Routes) == 0:
		return errors.New("--upstream is required, since the file has no route that names an upstream")
	case i >= 0:
		return fmt.Errorf("the route on line %d names no upstream: give it one, or use --upstream", c.Routes[i].Line)
	}
	return nil
}

func (c *Config) checkUpstreams(p place) {
	routes, used := p.at("routes"), map[string]bool{}
	names := make([]string, len(c.Upstreams))
	for i, u := range c.Upstreams {
		names[i] = u.Name
	}
	for i, route := range c.Routes {
		used[route.Upstream] = true
		if route.Upstream != "" && !slices.Contains(names, route.Upstream) {
			routes.item(i).at("upstream").fail("%s is not in upstreams%s", quote(route.Upstream), suggest(route.Upstream, names))
		}
		if route.Idempotency != nil && len(names) > 0 && i < maxCompared {
			checkRecordsApart(routes.item(i).at("idempotency"), &route, c.Routes[:i])
		}
	}
	for _, m := range p.at("upstreams").members() {
		if !used[m.name] {
			m.warn("is not used by any route")
		}
	}
}

// checkRecordsApart reports settings under which one service would answer for the
// idempotency keys of another. Elsewhere the fingerprint tells them apart.
func checkRecordsApart(p place, route *Route, earlier []Route) {
	for _, other := range earlier {
		switch ours, theirs := route.Idempotency, other.Idempotency; {
		case theirs == nil, other.Upstream == route.Upstream:
		case ours.NoFingerprint && theirs.NoFingerprint && route.Tenant == other.Tenant && route.Caller == other.Caller:
			p.at("no_fingerprint").fail("would replay the answers of the route on line %d, which has another upstream; "+
				"give each route its own caller, as in caller: {value: NAME}", other.Line)
			return
		case ours.ResolverName != "" && ours.ResolverName == theirs.ResolverName:
			p.at("resolver_name").fail("is also that of the route on line %d, which has another upstream", other.Line)
			return
		}
	}
}
