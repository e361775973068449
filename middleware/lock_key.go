package middleware

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// A keyTemplate is text and the names of wildcards, in turn.
type keyTemplate []string

func parseTemplate(key string) (keyTemplate, error) {
	var t keyTemplate
	for rest := key; ; {
		text, after, opened := strings.Cut(rest, "{")
		name, after, closed := strings.Cut(after, "}")
		if strings.Contains(text, "}") || opened && (!closed || name == "" || strings.Contains(name, "{")) {
			return nil, invalid("key", fmt.Sprintf("must have braces only around names, as in order:{id}, and is %q", key))
		}
		if !opened {
			return append(t, text), nil
		}
		t, rest = append(t, text, name), after
	}
}

// expand returns "" if the route lacks one of the wildcards.
func (t keyTemplate) expand(r *http.Request, spell func(string) string) string {
	var key strings.Builder
	for i, part := range t {
		if i%2 == 1 {
			if part = r.PathValue(part); part == "" {
				return ""
			}
			part = spell(part)
		}
		key.WriteString(part)
	}
	return key.String()
}

func (t keyTemplate) asSpelt(r *http.Request) string {
	return t.expand(r, func(value string) string { return value })
}

func (t keyTemplate) plain(r *http.Request) string { return t.expand(r, plainSpelling) }

var (
	uuidSpelling    = regexp.MustCompile(`^(?:urn:uuid:|[{(])?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})[})]?$`)
	integerSpelling = regexp.MustCompile(`^(?:\+|(-))?0*([0-9]+)$`)
)

// plainSpelling is the same for the values that parsers and databases commonly
// take for one: it is trimmed and in lower case, and a UUID or an integer has
// its usual form.
func plainSpelling(value string) string {
	value = strings.ToLower(strings.TrimSpace(value))
	if parts := uuidSpelling.FindStringSubmatch(value); parts != nil {
		return strings.Join(parts[1:], "-")
	}
	if parts := integerSpelling.FindStringSubmatch(value); parts != nil {
		if parts[2] == "0" {
			return "0"
		}
		return parts[1] + parts[2]
	}
	return value
}
