package match

import (
	"errors"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

// ErrTarget means that a request target cannot be read.
var ErrTarget = errors.New("the request's path is malformed")

// Bounds on the work for a path that was made to have many readings.
const (
	maxReadings = 64
	maxBytes    = 256 << 10 // of them all
)

// A Reading is a path as some server routes it. It is decoded, but for a %2F
// that separates no segments.
type Reading struct {
	Path string

	// Escaped says that letters and digits are left escaped too. Express and chi
	// route on such a path, but decode a placeholder before they hand it over.
	Escaped bool
}

// steps are what a server may do to a path before routing it, in the order in
// which servers do them. Each server takes some and leaves out the others.
var steps = []func(string) string{
	cutFragment,                                         // Node and nginx, but not Kestrel or Go
	eachSegment(cutParameters),                          // Tomcat and Spring
	strings.NewReplacer(`\`, "/").Replace,               // IIS, and Node at times
	strings.NewReplacer("%5C", "/", "%5c", "/").Replace, // IIS
	strings.NewReplacer("%2F", "/", "%2f", "/").Replace, // IIS, WSGI and nginx
	decodeUnreserved,                                    // all but Express and chi
	eachSegment(trimEnd),                                // IIS
	mergeSlashes,                                        // Go, Tomcat and Rails, but not Kestrel
	resolveDots,                                         // all but Express, chi and Rails
	mergeSlashes,                                        // the second server of a chain
}

// AppendReadings appends each way in which servers read the path of a request
// target, the most lenient first. Climbs says that ".." or "#" lets one reading
// drop a part of the path that another keeps.
func AppendReadings(dst []Reading, target string) (readings []Reading, climbs bool, err error) {
	raw := RawPath(target)
	if raw == "*" {
		raw = "/"
	}
	if _, err := url.PathUnescape(raw); err != nil || !strings.HasPrefix(raw, "/") {
		return nil, false, ErrTarget
	}
	if isPlain(raw) {
		return append(dst, Reading{Path: raw}), false, nil
	}
	paths := []string{raw}
	for _, step := range steps {
		next := make([]string, 0, 2*len(paths))
		for _, path := range paths {
			if leavesRoot(path) {
				return nil, false, ErrTarget
			}
			climbs = climbs || strings.Contains(path+"/", "/../") || strings.Contains(path, "#")
			for _, path := range []string{step(path), path} {
				if !slices.Contains(next, path) {
					next = append(next, path)
				}
			}
		}
		if paths = next; len(paths) > maxReadings || len(paths)*len(raw) > maxBytes {
			return nil, false, ErrTarget
		}
	}
	for _, path := range paths {
		decoded := unescape(path, func(c byte) bool { return c != '/' && !isUnreserved(c) })
		dst = append(dst, Reading{Path: decoded, Escaped: decodeUnreserved(path) != path})
	}
	return dst, climbs, nil
}

// isPlain reports whether a path needs no decoding, and no step changes it.
func isPlain(path string) bool {
	return !strings.ContainsAny(path, `%#;\ `) && !strings.Contains(path, "//") &&
		!strings.Contains(path, "./") && !strings.HasSuffix(path, ".")
}

// RawPath returns the path of a request target as it was sent.
func RawPath(target string) string {
	target, _, _ = strings.Cut(target, "?")
	if strings.HasPrefix(target, "/") {
		return target
	}
	if scheme, rest, found := strings.Cut(target, "://"); found && !strings.Contains(scheme, ":") {
		if i := strings.IndexByte(rest, '/'); i >= 0 {
			return rest[i:]
		}
		return "/"
	}
	return target
}

func cutFragment(path string) string {
	path, _, _ = strings.Cut(path, "#")
	return path
}

func eachSegment(change func(string) string) func(string) string {
	return func(path string) string {
		segments := strings.Split(path, "/")
		for i := range segments {
			segments[i] = change(segments[i])
		}
		return strings.Join(segments, "/")
	}
}

func cutParameters(segment string) string {
	segment, _, _ = strings.Cut(segment, ";")
	return segment
}

// trimEnd drops the dots and spaces that Windows ignores at the end of a name.
func trimEnd(segment string) string {
	segment = strings.TrimRight(strings.ReplaceAll(segment, "%20", " "), " ")
	if segment != "." && segment != ".." {
		segment = strings.TrimRight(segment, ". ")
	}
	return strings.ReplaceAll(segment, " ", "%20")
}

func mergeSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

// leavesRoot reports whether ".." leads above the root, and so out of any prefix
// that a proxy puts before the path.
func leavesRoot(p string) bool { return strings.HasPrefix(path.Clean("."+p)+"/", "../") }

// resolveDots follows RFC 3986, in which ".." also undoes an empty segment.
func resolveDots(path string) string {
	var kept []string
	for segment := range strings.SplitSeq(path[1:], "/") {
		switch segment {
		case ".":
		case "..":
			kept = kept[:max(len(kept)-1, 0)]
		default:
			kept = append(kept, segment)
		}
	}
	return "/" + strings.Join(kept, "/")
}

func decodeUnreserved(path string) string { return unescape(path, isUnreserved) }

func isUnreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~", c) >= 0
}

// unescape decodes the wanted bytes of a path whose escapes are valid, and puts
// the escapes of the others in capitals.
func unescape(path string, wanted func(byte) bool) string {
	var out strings.Builder
	for {
		text, rest, found := strings.Cut(path, "%")
		out.WriteString(text)
		if !found {
			return out.String()
		}
		if c, _ := strconv.ParseUint(rest[:2], 16, 8); wanted(byte(c)) {
			out.WriteByte(byte(c))
		} else {
			out.WriteString("%" + strings.ToUpper(rest[:2]))
		}
		path = rest[2:]
	}
}
