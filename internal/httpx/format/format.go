// Package format is what the Go middleware, the proxy, the REST server and the
// clients in other languages must agree on to use each other's records: keys,
// fingerprints and stored responses. docs/reference/shared-format.md specifies it, and
// testdata holds vectors for other implementations.
package format

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/url"
	"strings"
)

// AppendPart appends one part of a key, percent-escaping every byte that RFC
// 3986 does not call unreserved. A part therefore holds no separator and no
// brace, which would make a hash tag.
func AppendPart(dst []byte, part string) []byte {
	const digits = "0123456789ABCDEF"
	for i := range len(part) {
		switch c := part[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9',
			c == '-', c == '.', c == '_', c == '~':
			dst = append(dst, c)
		default:
			dst = append(dst, '%', digits[c>>4], digits[c&15])
		}
	}
	return dst
}

// Parts undoes [AppendPart] for a key with a prefix. It returns nil for any other key.
func Parts(key, prefix string) []string {
	rest, ok := strings.CutPrefix(key, prefix)
	if !ok {
		return nil
	}
	all := strings.Split(rest, ":")
	for i, part := range all {
		var err error
		if all[i], err = url.PathUnescape(part); err != nil {
			return nil
		}
	}
	return all
}

// appendField appends s after its length, so that neighbouring fields cannot
// run into each other.
func appendField(dst []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(s))), s...)
}

// digest returns the SHA-256, in hex, of the encoded fields in head followed
// by each of rest as a field. rest may be large, so it is not copied.
func digest(head []byte, rest ...[]byte) string {
	h := sha256.New()
	h.Write(head)
	for _, field := range rest {
		h.Write(binary.BigEndian.AppendUint32(head[:0], uint32(len(field))))
		h.Write(field)
	}
	return hex.EncodeToString(h.Sum(head[:0]))
}
