// Package match holds the patterns that select requests by path and host.
package match

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A Path is a pattern such as /tenants/{id}/orders/*. A {name} or * stands for
// one segment, but a * at the end for any number, none included.
type Path struct {
	text     string
	segments []segment
	open     bool // ends in *
}

type segment struct {
	text string // the literal, or the name of a wildcard
	wild bool
}

var placeholder = regexp.MustCompile(`^\{(\w+)\}$`)

// ParsePath reads a pattern. An error continues a sentence that starts with it.
func ParsePath(text string) (Path, error) {
	switch {
	case strings.Contains(text, "://"):
		return Path{}, errors.New("is a URL; give only its path here, and its host as host")
	case !strings.HasPrefix(text, "/"):
		return Path{}, errors.New("must start with /")
	case strings.ContainsAny(text, "?#"):
		return Path{}, errors.New("has a query or fragment; routes match only the path")
	}
	p := Path{text: text}
	parts := strings.FieldsFunc(text, func(r rune) bool { return r == '/' })
	if last := len(parts) - 1; last >= 0 && (parts[last] == "*" || parts[last] == "**") {
		p.open, parts = true, parts[:last]
	}
	for _, part := range parts {
		s, err := parseSegment(part)
		if err != nil {
			return Path{}, err
		}
		if s.wild && s.text != "" && p.Index(s.text) >= 0 {
			return Path{}, fmt.Errorf("has %s twice", part)
		}
		p.segments = append(p.segments, s)
	}
	return p, nil
}

func parseSegment(part string) (segment, error) {
	if name := placeholder.FindStringSubmatch(part); name != nil {
		return segment{text: name[1], wild: true}, nil
	}
	literal, err := url.PathUnescape(part)
	switch {
	case part == "*":
		return segment{wild: true}, nil
	case strings.ContainsAny(part, "*{}"):
		return segment{}, errors.New("has a wildcard that is not a whole segment; write /a/* or /a/{name}/b")
	case part[0] == ':':
		return segment{}, fmt.Errorf("has the segment %s; a placeholder is written {%s}", part, part[1:])
	case err != nil:
		return segment{}, errors.New("has a % that starts no escape; write %25")
	case literal == "." || literal == ".." || strings.Contains(literal, "/"):
		return segment{}, errors.New("can never match, since paths are decoded and cleaned first")
	}
	return segment{text: literal}, nil
}

func (p Path) String() string { return p.text }

// Index returns the position of the segment {name}, or -1.
func (p Path) Index(name string) int {
	return slices.Index(p.segments, segment{text: name, wild: true})
}

// Matches reports whether a path from [Readings] fits the pattern.
func (p Path) Matches(clean string, ignoreCase bool) bool {
	rest := clean[1:]
	for _, s := range p.segments {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if part == "" || !s.matches(part, ignoreCase) {
			return false
		}
	}
	return p.open || rest == ""
}

func (s segment) matches(part string, ignoreCase bool) bool {
	return s.wild || part == s.text || ignoreCase && strings.EqualFold(part, s.text)
}

// Covers reports whether p matches every path that other does.
func (p Path) Covers(other Path) bool {
	if len(other.segments) < len(p.segments) || !p.open && (other.open || len(other.segments) > len(p.segments)) {
		return false
	}
	for i, s := range p.segments {
		if !s.wild && s != other.segments[i] {
			return false
		}
	}
	return true
}

// Segment returns the segment of a clean path at an index from [Path.Index].
func Segment(clean string, index int) string {
	part, rest := "", clean[1:]
	for range index + 1 {
		part, rest, _ = strings.Cut(rest, "/")
	}
	return part
}

// ErrTarget means that a request target cannot be read.
var ErrTarget = errors.New("the request's path is malformed")

// RawPath returns the path of a request target as it was sent.
func RawPath(target string) string {
	target, _, _ = strings.Cut(target, "?")
	if strings.HasPrefix(target, "/") {
		return target
	}
	if _, rest, absolute := strings.Cut(target, "://"); absolute {
		if i := strings.IndexByte(rest, '/'); i >= 0 {
			return rest[i:]
		}
		return "/"
	}
	return target
}

var encodedSlash = strings.NewReplacer("%2F", "%252F", "%2f", "%252F")

// Readings returns the path of a request target, decoded and cleaned. Servers
// disagree on whether %2F separates segments, so where there is one, other is
// the path as read by those for which it does not. Otherwise it is empty.
func Readings(target string) (clean, other string, err error) {
	raw, _, _ := strings.Cut(RawPath(target), "#")
	if raw == "*" {
		return "/", "", nil
	}
	decoded, err := url.PathUnescape(raw)
	if err != nil || !strings.HasPrefix(raw, "/") {
		return "", "", ErrTarget
	}
	if strings.Contains(raw, "%2F") || strings.Contains(raw, "%2f") {
		other, _ = url.PathUnescape(encodedSlash.Replace(raw)) // raw has just been decoded
		other = path.Clean(other)
	}
	return path.Clean(decoded), other, nil
}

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

// HostName returns a Host header without its port, capitals and final dot.
func HostName(header string) string {
	if inner, ok := strings.CutPrefix(header, "["); ok {
		header, _, _ = strings.Cut(inner, "]")
	} else if strings.Count(header, ":") == 1 {
		header, _, _ = strings.Cut(header, ":")
	}
	return strings.ToLower(strings.TrimSuffix(header, "."))
}

// Matches reports whether a name from [HostName] fits the pattern.
func (h Host) Matches(name string) bool {
	if suffix, wild := strings.CutPrefix(string(h), "*"); wild {
		return strings.HasSuffix(name, suffix)
	}
	return h == "" || string(h) == name
}
