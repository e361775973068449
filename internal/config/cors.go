package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
)

// CORS says which web pages may call a route.
type CORS struct {
	Origins     []string // as browsers spell them, each with at most one *
	Credentials bool
	Methods     []string
	Headers     []string // that a page may send; nil for any
	Expose      []string // that it may read, besides Penstock's own
	MaxAge      time.Duration
}

func corsShape(c *CORS) shape {
	c.Methods, c.MaxAge = methods, 10*time.Minute
	origin := func(into *string) shape {
		return scalar(into, "an origin such as https://app.example.com", parseOrigin)
	}
	return object(
		required("origins", several(&c.Origins, origin), "Such as https://app.example.com, https://*.example.com, http://localhost:* or *."),
		optional("credentials", boolean(&c.Credentials), "Let pages send cookies. No origin may then have a wildcard."),
		optional("methods", several(&c.Methods, method), "The methods that pages may use. The default is any."),
		optional("headers", several(&c.Headers, headerName), "The headers that pages may send. The default is any."),
		optional("expose", several(&c.Expose, headerName), "The headers that pages may read, besides Penstock's own."),
		optional("max_age", duration(&c.MaxAge), "How long a browser may remember a preflight. The default is 10m."),
	).then(func(p place) {
		for _, name := range []string{"origins", "methods", "headers"} {
			if at, ok := p.find(name); ok && len(at.node.Content) == 0 && (at.node.Value == "" || isNull(at.node)) {
				at.fail("is empty")
			}
		}
		for i, origin := range c.Origins {
			if c.Credentials && strings.Contains(origin, "*") {
				p.at("origins").item(i).fail("has a wildcard, which with credentials would let pages that you never listed act as your users; name each origin")
			}
		}
		if slices.Contains(c.Methods, "GET") && !slices.Contains(c.Methods, "HEAD") {
			c.Methods = append(c.Methods, "HEAD")
		}
	})
}

var originPattern = regexp.MustCompile(`^[a-z][a-z0-9+.-]*://((\*\.[a-z0-9_-]+\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(:([1-9]\d{0,4}|\*))?$`)

// parseOrigin returns an origin as a browser sends it.
func parseOrigin(s string) (string, error) {
	s = strings.TrimSuffix(strings.ToLower(s), "/")
	switch scheme, _, _ := strings.Cut(s, "://"); {
	case s == "*":
	case !originPattern.MatchString(s), strings.Count(s, "*") > 1:
		return "", errors.New("is not an origin such as https://app.example.com, https://*.example.com or http://localhost:3000, in ASCII and without a path")
	case scheme == "http":
		s = strings.TrimSuffix(s, ":80")
	case scheme == "https":
		s = strings.TrimSuffix(s, ":443")
	}
	return s, nil
}

// inheritCORS gives the file's cors to each route that does not set its own.
func (c *Config) inheritCORS(p place) {
	routes := p.at("routes")
	for i := range c.Routes {
		if !routes.item(i).has("cors") {
			c.Routes[i].CORS = c.CORS
		}
	}
}
