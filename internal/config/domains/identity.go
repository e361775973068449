package domains

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"net/url"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
)

// An Identity is the keys and values that say whose counter a descriptor spends.
type Identity [][2]string

// IdentityOf is the identity of a descriptor when no rule is asked.
func IdentityOf[E Entry](entries []E) (id Identity) {
	for _, e := range entries {
		id = append(id, [2]string{e.GetKey(), e.GetValue()})
	}
	return id
}

// Caller is the name that is stored and shown. Envoy takes values from any
// header, so each may be a secret, and only the client's address is kept as it is.
func (id Identity) Caller() string {
	return id.join(func(key, value string) string {
		if _, err := netip.ParseAddr(value); err == nil && key == "remote_address" {
			return value
		}
		return Digest(value)[:32]
	})
}

// PlainCaller is the name with every value as it is, under which a store may
// still hold a counter.
func (id Identity) PlainCaller() string {
	return id.join(func(_, value string) string { return value })
}

// join digests a name that is too long for a caller. Refusing it instead would
// let a long header past an Envoy that fails open.
func (id Identity) join(show func(key, value string) string) string {
	entries := make([]string, len(id))
	for i, e := range id {
		entries[i] = url.QueryEscape(e[0]) + "=" + url.QueryEscape(show(e[0], e[1]))
	}
	name := strings.Join(entries, "&")
	if len(name) > core.MaxIdentitySize {
		return Digest(name)
	}
	return name
}

// Digest returns the SHA-256 of a text in hex, as a route's hash setting does.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
