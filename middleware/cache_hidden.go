package middleware

import (
	"net/http"
	"reflect"
	"slices"
	"sync"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// An [http.TimeoutHandler] gives its handler an empty header, and a writer without Unwrap.
// The cache must still see the cookie of a session further out, so it reads the writer's fields.

// hiddenHeader returns what middleware has set outside any [http.TimeoutHandler] around w.
// If that cannot be read, as after the timeout, it returns false and a header that forbids storing.
func hiddenHeader(w http.ResponseWriter) (h http.Header, read bool) {
	for inner := range unwrapped(w) {
		if packageOf(inner) == "net/http" && reflect.TypeOf(inner).String() == "*http.timeoutWriter" {
			return headerOutside(reflect.ValueOf(inner).Elem())
		}
	}
	return nil, true
}

func headerOutside(timeoutWriter reflect.Value) (h http.Header, read bool) {
	unknown := http.Header{"Vary": {"*"}}
	w, mu, ended := fieldOf[http.ResponseWriter](timeoutWriter, "w"), fieldOf[sync.Mutex](timeoutWriter, "mu"), fieldOf[error](timeoutWriter, "err")
	if w == nil || mu == nil || ended == nil {
		return unknown, false
	}
	mu.Lock() // which keeps outer middleware from going on
	defer mu.Unlock()
	if *ended != nil {
		return unknown, false
	}
	further, read := hiddenHeader(*w)
	h = joinOuter(further, (*w).Header())
	if intercepted(*w) && slices.Contains(format.VaryNames(h["Vary"]), "cookie") {
		return unknown, true // a session library, which sets its cookie only when the cache has returned
	}
	return h, read
}

// joinOuter returns a new header with the lines of both.
func joinOuter(hidden, seen http.Header) http.Header {
	h := http.Header{}
	for _, part := range []http.Header{hidden, seen} {
		for name, lines := range part {
			name = http.CanonicalHeaderKey(name)
			h[name] = append(h[name], lines...)
		}
	}
	return h
}

// fieldOf returns nil unless the struct has a field of that name and type.
func fieldOf[T any](v reflect.Value, name string) *T {
	field := v.FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}
