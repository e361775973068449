package httpcache

import (
	"iter"
	"net/http"
	"strings"
	"time"
)

// A control is a parsed Cache-Control header: the argument of each directive,
// by its name in lower case.
type control map[string]string

func parseControl(lines []string) control {
	c := control{}
	for member := range members(lines) {
		if name, argument := directive(member); !c.has(name) { // the first one counts (RFC 9111, section 4.2.1)
			c[name] = argument
		}
	}
	return c
}

// directive splits a member. In the headers for CDNs, a name may have
// parameters after a semicolon.
func directive(member string) (name, argument string) {
	name, argument, _ = strings.Cut(member, "=")
	name, _, _ = strings.Cut(name, ";")
	return strings.ToLower(strings.TrimSpace(name)), strings.Trim(argument, "\" \t")
}

// has reports whether any of the directives is present.
func (c control) has(names ...string) bool {
	for _, name := range names {
		if _, ok := c[name]; ok {
			return true
		}
	}
	return false
}

// duration returns the argument of a directive, or fallback if it is absent.
func (c control) duration(name string, fallback time.Duration) time.Duration {
	if argument, ok := c[name]; ok {
		return parseSeconds(argument)
	}
	return fallback
}

// maxSeconds is where a lifetime stops growing (RFC 9111, section 1.2.2).
const maxSeconds = 1 << 31

// parseSeconds reads delta-seconds. What is not a number is zero.
func parseSeconds(s string) time.Duration {
	var n int64
	for _, digit := range []byte(s) {
		if digit < '0' || digit > '9' {
			return 0
		}
		n = min(n*10+int64(digit-'0'), maxSeconds)
	}
	return time.Duration(n) * time.Second
}

// parseDate reads a header that has one date in exactly one of the forms of
// RFC 9110, section 5.6.7. [http.ParseTime] also takes other zones and spacing.
func parseDate(lines []string) (time.Time, bool) {
	text := strings.Join(lines, ", ")
	for _, layout := range [...]string{http.TimeFormat, "Monday, 02-Jan-06 15:04:05 GMT", time.ANSIC} {
		if date, err := time.Parse(layout, text); err == nil && date.Format(layout) == text {
			return date, true
		}
	}
	return time.Time{}, false
}

// members yields the members of a list header. A comma within quotes is text.
func members(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for line != "" {
				end := memberEnd(line)
				if member := strings.Trim(line[:end], " \t"); member != "" && !yield(member) {
					return
				}
				line = line[min(end+1, len(line)):]
			}
		}
	}
}

func memberEnd(s string) int {
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case ',':
			return i
		case '"':
			// Without a closing quote this skips nothing, so a stray one cannot hide a "private".
			i += strings.IndexByte(s[i+1:], '"') + 1
		}
	}
	return len(s)
}

// first is [http.Header.Get] for a name that is already canonical.
func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
