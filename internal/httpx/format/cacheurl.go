package format

import (
	"errors"
	"strconv"
	"strings"
	"unicode"
)

const urlTagPrefix = "penstock:url:"

// Why a URL cannot be purged. Each text completes a sentence about the URL.
var (
	errNotAbsolute = errors.New("must be an absolute URL, such as https://shop.example/catalog")
	errWildcard    = errors.New("must name one page: purge a prefix or a tag to remove several, or write %2A for a literal *")
	errUnicodeHost = errors.New("must have its host in ASCII (xn--), as clients send it")
)

// ParsePage returns the page of an absolute URL. Unlike [net/url.Parse], it takes
// whatever a person may copy from an address bar, such as a bare % or a space.
func ParsePage(rawURL string) (Page, error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(rawURL), "//")
	if scheme = strings.ToLower(scheme); !ok || scheme != "" && scheme != "http:" && scheme != "https:" {
		return Page{}, errNotAbsolute
	}
	rest, _, _ = strings.Cut(rest, "#")
	end := strings.IndexAny(rest+"/", "/?")
	host, target := rest[:end], rest[end:]
	host = host[strings.LastIndexByte(host, '@')+1:]
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	switch path, query, _ := strings.Cut(target, "?"); {
	case host == "", strings.Contains(host, " "):
		return Page{}, errNotAbsolute
	case strings.Contains(host+path, "*"), query == "*":
		return Page{}, errWildcard
	case strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }):
		return Page{}, errUnicodeHost
	}
	return NewPage(host, target), nil
}

// URLTag returns [Page.Tag] for an absolute URL.
func URLTag(rawURL string) (string, error) {
	page, err := ParsePage(rawURL)
	if err != nil {
		return "", err
	}
	return page.Tag(), nil
}

// Tag returns the tag of every stored response for the page, whatever its
// tenant, caller, variant or escaping. Invalidating it is a purge by URL.
func (p Page) Tag() string {
	path, query, _ := strings.Cut(p.Target, "?")
	tag := []byte(urlTagPrefix + p.Host + respellPath(path))
	if query != "" {
		tag = appendRespelt(append(tag, '?'), plusAsSpace.Replace(query), "")
	}
	return string(tag)
}

// respellPath also resolves dot segments, as a browser does (RFC 3986, section 5.2.4).
func respellPath(path string) string {
	path = string(appendRespelt(nil, path, "/?"))
	if !strings.Contains(path, "/.") {
		return path
	}
	segments := strings.Split(path, "/")
	kept := segments[:1]
	for i, segment := range segments[1:] {
		if segment == ".." && len(kept) > 1 {
			kept = kept[:len(kept)-1]
		}
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
		} else if i == len(segments)-2 {
			kept = append(kept, "")
		}
	}
	return strings.Join(kept, "/")
}

// A person who types a + may mean either, so one purge takes both.
var plusAsSpace = strings.NewReplacer("+", " ", "%2B", " ", "%2b", " ")

// appendRespelt escapes the bytes of s that need it and no others, except that
// the delimiters stay as they were.
func appendRespelt(dst []byte, s, delimiters string) []byte {
	const digits = "0123456789ABCDEF"
	for i := 0; i < len(s); i++ {
		c, keepEscaped := s[i], false
		if c == '%' && i+2 < len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
				keepEscaped = strings.IndexByte(delimiters, c) >= 0
			}
		}
		if keepEscaped || c <= ' ' || c >= 0x7f || c == '%' || c == '#' || c == '*' {
			dst = append(dst, '%', digits[c>>4], digits[c&0xf])
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}
