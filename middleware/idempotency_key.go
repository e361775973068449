package middleware

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// A KeySource says where a request carries its idempotency key.
type KeySource struct {
	place     string // for messages to the client
	needsBody bool
	custom    bool // find is the user's, and may rely on its own route
	find      func(r *http.Request, body []byte) (string, error)
	err       error // reported by Validate
}

// KeyFromHeader takes the key from a header, quoted or bare.
func KeyFromHeader(name string) KeySource {
	canonical := http.CanonicalHeaderKey(name)
	return KeySource{
		place: "the " + name + " header",
		find:  func(r *http.Request, _ []byte) (string, error) { return format.ParseKey(r.Header[canonical]) },
		err:   settings.CheckTokens("key", name),
	}
}

// KeyFromJSON takes the key from the string or number at an RFC 6901 pointer
// into the body, such as "/data/id".
func KeyFromJSON(pointer string) KeySource {
	steps, err := settings.ParsePointer(pointer)
	return KeySource{
		place: pointer + " of the JSON body", needsBody: true, err: err,
		find: func(_ *http.Request, body []byte) (string, error) { return keyAt(body, steps) },
	}
}

// KeyFromFunc takes the key from find, which returns "" for a request without
// one. It must not change body, nor read r.Body.
func KeyFromFunc(find func(r *http.Request, body []byte) string) KeySource {
	if find == nil {
		return KeySource{err: invalid("key", "has a nil function")}
	}
	return KeySource{
		place: "the request", needsBody: true, custom: true,
		find: func(r *http.Request, body []byte) (string, error) {
			key := find(r, body)
			if key == "" {
				return "", format.ErrKeyMissing
			}
			return key, format.CheckKey(key)
		},
	}
}

var errKeyType = errors.New("the key is neither a string nor a number")

func keyAt(value json.RawMessage, steps []string) (string, error) {
	for _, step := range steps {
		value = jsonChild(value, step)
	}
	var key string
	switch {
	case len(value) == 0 || string(value) == "null":
		return "", format.ErrKeyMissing
	case value[0] == '-' || '0' <= value[0] && value[0] <= '9':
		key = string(value) // as written, since a float64 would merge large ids
	case json.Unmarshal(value, &key) != nil:
		return "", errKeyType
	}
	return key, format.CheckKey(key)
}

// jsonChild returns a member or an element of value, or nil.
func jsonChild(value json.RawMessage, step string) json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) == nil {
		return members[step]
	}
	var elements []json.RawMessage
	i, err := strconv.ParseUint(step, 10, 31)
	if err != nil || json.Unmarshal(value, &elements) != nil || int(i) >= len(elements) {
		return nil
	}
	return elements[i]
}
