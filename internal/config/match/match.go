// Package match holds the patterns that select requests by path and host.
package match

import (
	"errors"
	"fmt"
	"net/url"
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

// Case is what is known of whether the service minds the case of paths.
type Case uint8

// What may be known.
const (
	CaseUnknown Case = iota
	CaseIgnored
	CaseMatters
)

// A Fit says which servers take a path for a pattern.
type Fit uint8

// The fits, from the worst.
const (
	Never Fit = iota
	Sometimes
	Always
)

// Fit compares the path of a [Reading] with the pattern. A final slash is ignored.
func (p Path) Fit(path string, c Case) Fit {
	fit, rest := Always, path[1:]
	for _, s := range p.segments {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if fit = min(fit, s.fit(part, rest == "", c)); fit == Never {
			return Never
		}
	}
	if !p.open && rest != "" {
		return Never
	}
	return fit
}

func (s segment) fit(part string, last bool, c Case) Fit {
	switch n := len(s.text); {
	case part == "":
	case s.wild, part == s.text:
		return Always
	case last && len(part) > n && part[n] == '.': // Rails serves /orders.json from /orders
		return min(Sometimes, s.fit(part[:n], false, c))
	case c == CaseMatters || !strings.EqualFold(part, s.text):
	case c == CaseIgnored:
		return Always
	default:
		return Sometimes
	}
	return Never
}

// Covers reports whether p matches every path that other does.
func (p Path) Covers(other Path) bool { return p.covers(other, CaseMatters) }

// CoversInAnyCase is [Path.Covers] for a service that ignores case.
func (p Path) CoversInAnyCase(other Path) bool { return p.covers(other, CaseIgnored) }

func (p Path) covers(other Path, c Case) bool {
	if len(other.segments) < len(p.segments) || !p.open && (other.open || len(other.segments) > len(p.segments)) {
		return false
	}
	for i, s := range p.segments {
		if o := other.segments[i]; !s.wild && (o.wild || s.fit(o.text, false, c) == Never) {
			return false
		}
	}
	return true
}

// Mask returns a path that fits the pattern, with each {name} in place of its segment.
func (p Path) Mask(path string) string {
	parts := strings.Split(path, "/")
	for i, s := range p.segments {
		if s.wild && s.text != "" {
			parts[i+1] = "{" + s.text + "}"
		}
	}
	return strings.Join(parts, "/")
}

// Segment returns the segment of a reading's path at an index from [Path.Index].
func Segment(path string, index int) string {
	part, rest := "", path[1:]
	for range index + 1 {
		part, rest, _ = strings.Cut(rest, "/")
	}
	return part
}
