package match

import (
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"
)

// A Host is a name such as api.example.com, or *.example.com for all below one.
// The empty Host matches any.
type Host string

var hostName = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// ParseHost reads a pattern. An error continues a sentence that starts with it.
func ParseHost(text string) (Host, error) {
	if _, _, err := net.SplitHostPort(text); err == nil {
		return "", errors.New("has a scheme or a port; routes match the host name alone")
	}
	name := HostName(text)
	if !hostName.MatchString(name) && net.ParseIP(name) == nil {
		return "", errors.New("is not an ASCII host name such as api.example.com or *.example.com")
	}
	return Host(name), nil
}

// HostName returns a Host header without its port, capitals and final dots.
func HostName(header string) string {
	if inner, ok := strings.CutPrefix(header, "["); ok {
		header, _, _ = strings.Cut(inner, "]")
	} else if name, port, _ := strings.Cut(header, ":"); !strings.Contains(port, ":") || net.ParseIP(header) == nil {
		header = name
	}
	return strings.ToLower(strings.TrimRight(header, "."))
}

// Matches reports whether a name from [HostName] fits the pattern.
func (h Host) Matches(name string) bool {
	if suffix, wild := strings.CutPrefix(string(h), "*"); wild {
		return strings.HasSuffix(name, suffix)
	}
	return h == "" || string(h) == name
}

// Fit compares the names that a request goes by with the pattern. One without a
// name may be served as any host.
func (h Host) Fit(names []string) Fit {
	switch {
	case h == "":
		return Always
	case len(names) == 0:
		return Sometimes
	case !slices.ContainsFunc(names, h.Matches):
		return Never
	case slices.ContainsFunc(names, func(name string) bool { return !h.Matches(name) }):
		return Sometimes
	}
	return Always
}
