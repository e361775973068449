package routes

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// Described returns a request to explain. The target is a path, or a URL with or without its scheme.
func Described(method, target string, header http.Header) (*http.Request, error) {
	if !strings.HasPrefix(target, "/") && !strings.Contains(target, "://") {
		target = "http://" + target
	}
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return nil, err
	}
	return &http.Request{Method: strings.ToUpper(method), Host: cmp.Or(header.Get("Host"), u.Host), RequestURI: target, Header: header}, nil
}
