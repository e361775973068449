package rest

import (
	"net/http"
	"net/url"
	"strings"
)

// withDots puts "." or ".." from the query parameter segment in place of the path
// segment "-". Browsers and gateways resolve those two as directories, however they are escaped.
func withDots(r *http.Request) *http.Request {
	if !strings.Contains(r.URL.RawQuery, "segment=") {
		return r
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	dots := query.Get("segment")
	before, after, found := strings.Cut(r.URL.EscapedPath()+"/", "/-/")
	if err != nil || !found || dots != "." && dots != ".." {
		return r // and no route takes the parameter
	}
	query.Del("segment")
	r = r.Clone(r.Context())
	r.URL.RawPath, r.URL.RawQuery = strings.TrimSuffix(before+"/"+dots+"/"+after, "/"), query.Encode()
	r.URL.Path, _ = url.PathUnescape(r.URL.RawPath) // it was escaped just now
	return r
}
