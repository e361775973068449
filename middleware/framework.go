package middleware

import (
	"iter"
	"net/http"
	"reflect"
	"strings"
)

// Gin and echo run net/http middleware through adapters that do not keep to
// net/http's rules. They are known here by their writers, so as not to import them.

// A ginWriter is gin's ResponseWriter. Its WriteHeader only notes a status,
// which may change until the first write, as may the headers. Under an adapter
// a handler reaches it directly with WriteHeaderNow, WriteString and Flush.
type ginWriter interface {
	http.ResponseWriter
	WriteHeaderNow()
	Written() bool
	Status() int
	Size() int // negative until the header is written
}

// ginWriterOf returns gin's writer if w is or wraps one, or else nil.
func ginWriterOf(w http.ResponseWriter) ginWriter {
	for w := range unwrapped(w) {
		if gin, ok := w.(ginWriter); ok {
			return gin
		}
	}
	return nil
}

// answersLater reports whether w belongs to a framework that turns a handler's
// error into an answer only after middleware has returned. A handler that wrote
// nothing has then not answered 200.
func answersLater(w http.ResponseWriter) bool {
	for w := range unwrapped(w) {
		t := reflect.TypeOf(w)
		if t.Kind() == reflect.Pointer && strings.HasPrefix(t.Elem().PkgPath(), "github.com/labstack/echo") {
			return true
		}
	}
	return ginWriterOf(w) != nil
}

// unwrapped yields w and each writer that it wraps.
func unwrapped(w http.ResponseWriter) iter.Seq[http.ResponseWriter] {
	return func(yield func(http.ResponseWriter) bool) {
		for w != nil && yield(w) {
			wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
			if !ok {
				return
			}
			w = wrapper.Unwrap()
		}
	}
}
