package format

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"
)

// MaxKeyLength is the most characters in a client's idempotency key.
const MaxKeyLength = 255

// Why an idempotency key was not accepted. The texts are shown to clients.
var (
	ErrKeyMissing   = errors.New("the key is missing")
	ErrKeyEmpty     = errors.New("the key is empty")
	ErrKeyRepeated  = errors.New("the key is given more than once")
	ErrKeyTooLong   = errors.New("the key is longer than 255 characters")
	ErrKeyMalformed = errors.New("the key has broken quoting, a control character or invalid UTF-8")
)

// IdempotencyPrefix starts every key of [IdempotencyKey].
const IdempotencyPrefix = "penstock:idem:"

// IdempotencyKey returns the store's key for a client's key.
func IdempotencyKey(tenant, caller, key string) string {
	b := append(make([]byte, 0, 128), IdempotencyPrefix...)
	b = append(AppendPart(b, tenant), ':')
	b = append(AppendPart(b, caller), ':')
	return string(AppendPart(b, key))
}

// ParseKey returns the key in the lines of an Idempotency-Key header, which
// may be a quoted string, whose parameters are ignored, or bare. A bare key is
// taken whole, or "order;1" and "order;2" would be one.
func ParseKey(lines []string) (string, error) {
	if len(lines) == 0 {
		return "", ErrKeyMissing
	}
	if len(lines) > 1 {
		return "", ErrKeyRepeated
	}
	key := strings.Trim(lines[0], " \t")
	if quoted, ok := strings.CutPrefix(key, `"`); ok {
		var err error
		if key, err = unquote(quoted); err != nil {
			return "", err
		}
	} else if strings.Contains(key, ", ") { // lines that an intermediary has joined
		return "", ErrKeyRepeated
	}
	if err := CheckKey(key); err != nil {
		return "", err
	}
	return key, nil
}

// CheckKey reports why key, without any quoting, cannot be an idempotency key.
func CheckKey(key string) error {
	switch {
	case key == "":
		return ErrKeyEmpty
	case !utf8.ValidString(key), strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return ErrKeyMalformed
	case utf8.RuneCountInString(key) > MaxKeyLength:
		return ErrKeyTooLong
	}
	return nil
}

// parameters matches those of a structured-field item (RFC 9651), whatever their values.
var parameters = regexp.MustCompile(`^(; *[a-z*][a-z0-9_.*-]*(=(%?"([^"\\]|\\.)*"|[^ \t",;]+))?)+`)

// unquote reads what follows the opening quote of a structured-field string.
func unquote(s string) (string, error) {
	var key strings.Builder
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			if i++; i == len(s) || s[i] != '"' && s[i] != '\\' {
				return "", ErrKeyMalformed
			}
		case '"':
			switch rest := strings.TrimLeft(parameters.ReplaceAllString(s[i+1:], ""), " \t"); {
			case rest == "":
				return key.String(), nil
			case rest[0] == ',':
				return "", ErrKeyRepeated
			}
			return "", ErrKeyMalformed
		}
		key.WriteByte(s[i])
	}
	return "", ErrKeyMalformed
}
