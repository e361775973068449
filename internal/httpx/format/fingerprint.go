package format

import (
	"bytes"
	"mime"
	"net/http"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
)

// NoFingerprint stands in for the fingerprint where only the key counts.
const NoFingerprint = core.NoFingerprint

// Target returns the path and query of r as the client sent them, whatever a
// router has stripped since.
func Target(r *http.Request) string {
	if strings.HasPrefix(r.RequestURI, "/") {
		return r.RequestURI
	}
	return r.URL.RequestURI()
}

// Fingerprint identifies a request by its method, target and whole body. The
// content type only says how to read the body.
func Fingerprint(method, target, contentType string, body []byte) string {
	path, query, _ := strings.Cut(target, "?")
	head := appendField(make([]byte, 0, 128), "penstock-fingerprint-1")
	head = appendField(head, method)
	head = appendField(head, path)
	head = appendField(head, query)
	return digest(head, bodyFields(contentType, body)...)
}

// bodyFields leaves out what a client may change when it builds the same
// request a second time.
func bodyFields(contentType string, body []byte) [][]byte {
	media, _, _ := strings.Cut(contentType, ";")
	media = strings.ToLower(strings.TrimSpace(media))
	switch {
	case media == "application/json", media == "", strings.HasSuffix(media, "+json"):
		if canonical, ok := canonicalJSON(body); ok {
			return [][]byte{canonical}
		}
	case strings.HasPrefix(media, "multipart/"):
		if _, params, err := mime.ParseMediaType(contentType); err == nil && params["boundary"] != "" {
			return splitMultipart(body, params["boundary"])
		}
	}
	return [][]byte{body}
}

// splitMultipart cuts body wherever a line starts with the boundary's delimiter.
func splitMultipart(body []byte, boundary string) [][]byte {
	delimiter := []byte("\n--" + boundary)
	if rest, ok := bytes.CutPrefix(body, delimiter[1:]); ok {
		return append([][]byte{nil}, bytes.Split(rest, delimiter)...)
	}
	return bytes.Split(body, delimiter)
}
