package format

import (
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A GivenResponse is a response that a program hands over to be stored, as REST
// and a resolver write it in JSON.
type GivenResponse struct {
	Status   int                 `json:"status"`
	Headers  map[string][]string `json:"headers"`
	Trailers map[string][]string `json:"trailers"`
	Body     string              `json:"body"`
	Encoding string              `json:"encoding"` // of Body: text, which is the default, or base64
}

// Stored returns what is stored of g, or a [*core.InvalidError].
func (g GivenResponse) Stored() (r Response, err error) {
	r.Status = g.Status
	if r.Header, err = storedHeader("response.headers", g.Headers); err != nil {
		return r, err
	}
	if r.Trailer, err = storedHeader("response.trailers", g.Trailers); err != nil {
		return r, err
	}
	r.Body, err = DecodeBytes("response.body", g.Body, g.Encoding)
	return r, err
}

// DecodeBytes reads the bytes in a field of JSON.
func DecodeBytes(field, text, encoding string) ([]byte, error) {
	if encoding == "" || encoding == "text" {
		return []byte(text), nil
	}
	data, err := base64.StdEncoding.DecodeString(text)
	switch {
	case encoding != "base64":
		return nil, &core.InvalidError{Field: field, Reason: "must have the encoding text or base64"}
	case err != nil:
		return nil, &core.InvalidError{Field: field, Reason: "must be standard base64 with padding"}
	}
	return data, nil
}

// storedHeader keeps what the middleware would keep, because the middleware may
// be the one that replays it. Sorting makes a repeat encode to the same bytes.
func storedHeader(field string, given map[string][]string) (http.Header, error) {
	header := make(http.Header, len(given))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !IsToken(name) {
			return nil, &core.InvalidError{Field: field + "." + name, Reason: "is not a header name"}
		}
		for _, value := range given[name] {
			if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
				return nil, &core.InvalidError{Field: field + "." + name, Reason: "may not hold a line break or another control character"}
			}
			header.Add(name, value)
		}
	}
	StripUnstored(header)
	return header, nil
}

// IsToken reports whether HTTP allows name for a header or a method.
func IsToken(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}
