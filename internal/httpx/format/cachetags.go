package format

import (
	"errors"
	"strings"
)

// The tags by which a page is invalidated start with these, or with urlTagPrefix.
const (
	writeTagPrefix  = "penstock:write:"
	queryTagPrefix  = "penstock:query:"
	prefixTagPrefix = "penstock:prefix:"
	groupTagPrefix  = "penstock:group:"
)

// A page has tags for its prefixes up to these bounds. Invalidating a longer one
// takes the longest within them.
const (
	maxPrefixSegments = 16
	maxPrefixSize     = 512
)

var errPrefix = errors.New("must be a host and whole path segments, with no query or *, such as https://shop.example/catalog")

// Tags returns the tags that a stored response has for its URL. The owner is the
// tenant whose own page it is, or empty if it is shared. If narrowed is set, the
// response also answers URLs with more parameters, or in another order.
func (p Page) Tags(owner string, narrowed bool) []string {
	tags := []string{p.Tag(), p.WriteTag(owner)}
	if narrowed {
		for _, tag := range tags[:2] {
			path, query, _ := strings.Cut(tag, "?")
			first, _, _ := strings.Cut(query, "&")
			tags = append(tags, queryTag(path, first))
		}
	}
	return append(tags, p.prefixTags()...)
}

// WriteTag is like [Page.Tag], but only for the responses that have this owner.
func (p Page) WriteTag(owner string) string {
	return string(AppendPart([]byte(writeTagPrefix), owner)) + ":" + p.Tag()[len(urlTagPrefix):]
}

// GroupTag returns the tag of a cache group (RFC 9875) on the page's host.
func (p Page) GroupTag(group string) string { return groupTagPrefix + p.Host + "/" + group }

// QueryTags returns the tags to invalidate along with that of a URL. Only a route
// knows which parameters it leaves out of the key, but whatever entry answers the
// URL has one of them first, or has none.
func QueryTags(tag string) []string {
	path, query, ok := strings.Cut(tag, "?")
	if !ok || !strings.HasPrefix(tag, urlTagPrefix) && !strings.HasPrefix(tag, writeTagPrefix) || strings.Count(query, "&") >= maxParameters {
		return nil
	}
	tags := []string{queryTag(path, "")}
	for parameter := range strings.SplitSeq(query, "&") {
		tags = append(tags, queryTag(path, parameter))
	}
	return tags
}

func queryTag(path, parameter string) string {
	return queryTagPrefix + shortDigest([]byte(path+"?"+parameter))
}

// PrefixTag returns the tag of the pages at and below an absolute URL.
func PrefixTag(rawURL string) (string, error) {
	page, err := ParsePage(rawURL)
	if errors.Is(err, errWildcard) || strings.Contains(page.Target, "?") {
		return "", errPrefix
	} else if err != nil {
		return "", err
	}
	tags := page.prefixTags()
	return tags[len(tags)-1], nil
}

// prefixTags returns a tag for the host, and one more for each segment of the path.
func (p Page) prefixTags() []string {
	path, _, _ := strings.Cut(p.Target, "?")
	tag := prefixTagPrefix + p.Host
	tags := []string{tag}
	for segment := range strings.FieldsFuncSeq(respellPath(path), func(r rune) bool { return r == '/' }) {
		if tag += "/" + segment; len(tags) > maxPrefixSegments || len(tag) > maxPrefixSize {
			break
		}
		tags = append(tags, tag)
	}
	return tags
}

// IsDerivedTag reports whether a tag says no more about a page than its URL tag does.
func IsDerivedTag(tag string) bool {
	return strings.HasPrefix(tag, writeTagPrefix) || strings.HasPrefix(tag, queryTagPrefix) || strings.HasPrefix(tag, prefixTagPrefix)
}

// RespellTag returns the tag of a URL or a prefix, as a person wrote it, in the
// spelling that pages have. It returns any other tag as it is.
func RespellTag(tag string) (string, error) {
	if rest, ok := strings.CutPrefix(tag, urlTagPrefix); ok {
		return URLTag(withSlashes(rest))
	}
	if rest, ok := strings.CutPrefix(tag, prefixTagPrefix); ok {
		return PrefixTag(withSlashes(rest))
	}
	return tag, nil
}

// withSlashes makes a URL of a host and target.
func withSlashes(rest string) string {
	if _, err := ParsePage(rest); err != nil && !errors.Is(err, errWildcard) {
		return "//" + rest
	}
	return rest
}
