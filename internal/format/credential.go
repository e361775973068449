package format

import (
	"net/http"
	"slices"
	"strings"
)

// Credentials knows what in a request says who sent it: certain headers and
// the client certificate, or the cookies where there is none of these.
type Credentials struct {
	headers []string // canonical, in the order of their lower-case forms
}

// NewCredentials counts the extra headers beside Authorization and X-Api-Key.
func NewCredentials(extra []string) Credentials {
	headers := []string{"authorization", "x-api-key"}
	for _, name := range extra {
		headers = append(headers, strings.ToLower(name))
	}
	slices.Sort(headers)
	headers = slices.Compact(headers)
	for i, name := range headers {
		headers[i] = http.CanonicalHeaderKey(name)
	}
	return Credentials{headers}
}

// Present reports whether r carries any credential.
func (c Credentials) Present(r *http.Request) bool {
	found := false
	c.each(r, func(_, _ string) { found = true })
	return found
}

// Digest identifies the credentials of r without revealing them. Having none
// has a digest too, so an anonymous request never passes for a signed one.
func (c Credentials) Digest(r *http.Request) string {
	fields := appendField(make([]byte, 0, 256), "penstock-credentials-1")
	c.each(r, func(name, value string) {
		fields = appendField(appendField(fields, strings.ToLower(name)), value)
	})
	return digest(fields)
}

func (c Credentials) each(r *http.Request, visit func(name, value string)) {
	found := false
	offer := func(name, value string) {
		if value != "" {
			found = true
			visit(name, value)
		}
	}
	for _, name := range c.headers {
		offer(name, strings.Join(r.Header[name], ", "))
	}
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		offer(":certificate", string(r.TLS.PeerCertificates[0].Raw))
	}
	if !found {
		offer("Cookie", strings.Join(r.Header["Cookie"], "; "))
	}
}
