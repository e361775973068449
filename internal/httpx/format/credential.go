package format

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Credentials knows what in a request says who sent it: certain headers, the
// client certificate and cookies.
type Credentials struct {
	listed []string // canonical header names, which count whatever they look like
}

// NewCredentials counts the extra headers beside those that their names give away.
func NewCredentials(extra []string) Credentials {
	listed := make([]string, len(extra))
	for i, name := range extra {
		listed[i] = http.CanonicalHeaderKey(name)
	}
	return Credentials{listed}
}

// Include reports whether a header, by its canonical name, is a credential. Every cookie is one.
func (c Credentials) Include(header string) bool {
	return header == "Cookie" || c.roleOf(header) != roleNone
}

// Present reports whether r carries any credential.
func (c Credentials) Present(r *http.Request) bool {
	for name, lines := range r.Header {
		if c.Include(name) && joined(lines) != "" {
			return true
		}
	}
	return certificate(r) != ""
}

// Digest identifies the sender of r without revealing its credentials. It
// leaves out what changes between one sender's requests: signatures, and cookies
// that name nobody. Having none has a digest too, so an anonymous request never
// passes for a signed one.
func (c Credentials) Digest(r *http.Request) string {
	var found []credential
	for name, lines := range r.Header {
		switch c.roleOf(name) {
		case roleSecret, roleUser:
			found = append(found, credential{strings.ToLower(name), joined(lines)})
		case roleSignature:
			found = append(found, credential{strings.ToLower(name), keyID.FindString(joined(lines))})
		case roleNone:
		}
	}
	slices.SortFunc(found, byName)
	found = append(found, credential{":certificate", certificate(r)})
	return digestOf("penstock-credentials-2", append(found, identifyingCookies(r)...))
}

// DigestV1 is the digest in records that the first release stored. No new
// record gets it, since it does not tell apart the users of one API key.
func (c Credentials) DigestV1(r *http.Request) string {
	var found []credential
	for name, lines := range r.Header {
		if name == "Authorization" || name == "X-Api-Key" || slices.Contains(c.listed, name) {
			found = append(found, credential{strings.ToLower(name), joined(lines)})
		}
	}
	slices.SortFunc(found, byName)
	found = append(found, credential{":certificate", certificate(r)})
	if !slices.ContainsFunc(found, func(c credential) bool { return c.value != "" }) {
		found = append(found, credential{"cookie", strings.Join(r.Header["Cookie"], "; ")})
	}
	return digestOf("penstock-credentials-1", found)
}

func (c Credentials) roleOf(name string) headerRole {
	if slices.Contains(c.listed, name) {
		return roleSecret
	}
	return roleByName(name)
}

// keyID finds the part of an HTTP message signature that names the signer.
var keyID = regexp.MustCompile(`key[iI]d="[^"]*"`)

type credential struct{ name, value string }

func byName(a, b credential) int { return strings.Compare(a.name, b.name) }

func digestOf(version string, credentials []credential) string {
	fields := appendField(make([]byte, 0, 256), version)
	for _, c := range credentials {
		if c.value != "" {
			fields = appendField(appendField(fields, c.name), c.value)
		}
	}
	return digest(fields)
}

func joined(lines []string) string { return strings.Join(lines, ", ") }

func certificate(r *http.Request) string {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return ""
	}
	return string(r.TLS.PeerCertificates[0].Raw)
}

// identifyingCookies splits by hand, because net/http drops cookies with
// characters that other servers accept.
func identifyingCookies(r *http.Request) []credential {
	var pairs []string
	for pair := range strings.SplitSeq(strings.Join(r.Header["Cookie"], ";"), ";") {
		pair = strings.Trim(pair, " \t")
		if name, _, _ := strings.Cut(pair, "="); !namesNobody(name) {
			pairs = append(pairs, pair)
		}
	}
	slices.Sort(pairs)
	cookies := make([]credential, len(pairs))
	for i, pair := range pairs {
		cookies[i] = credential{":cookie", pair}
	}
	return cookies
}
