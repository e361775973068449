package rest

import (
	"encoding/base64"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

// orZero reads an optional field, which the engine takes as zero when absent.
func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// unlessZero reverses orZero.
func unlessZero(n int64) *int64 {
	if n == 0 {
		return nil
	}
	return &n
}

// mapped converts a list. The result is never nil, which would read as null.
func mapped[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// mappedValues converts the values of a map.
func mappedValues[From, To any](m map[string]From, convert func(From) To) map[string]To {
	converted := make(map[string]To, len(m))
	for name, value := range m {
		converted[name] = convert(value)
	}
	return converted
}

// duration cannot overflow, as every field in milliseconds has a validated bound.
func duration(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

// parseToken treats tokens as opaque: text that is no token is simply not the
// owner's.
func parseToken(text string) (core.Token, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 {
		return 0, core.ErrNotOwner
	}
	return core.Token(n), nil
}

// withToken calls one of the engine's methods that need only a claim.
func withToken(text string, call func(core.Token) error) error {
	token, err := parseToken(text)
	if err != nil {
		return err
	}
	return call(token)
}

func formatToken(token core.Token) string {
	if token == 0 {
		return ""
	}
	return token.String()
}

func encodeBytes(data []byte) (string, oapi.Encoding) {
	if utf8.Valid(data) {
		return string(data), ""
	}
	return base64.StdEncoding.EncodeToString(data), oapi.EncodingBase64
}
