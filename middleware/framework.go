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
func answersLater(w http.ResponseWriter) bool { return inFramework(w) }

// inFramework reports whether w belongs to echo or gin.
func inFramework(w http.ResponseWriter) bool {
	for w := range unwrapped(w) {
		if strings.HasPrefix(packageOf(w), "github.com/labstack/echo") {
			return true
		}
	}
	return ginWriterOf(w) != nil
}

// intercepted reports whether w passes through code that may add to the header as
// it leaves, as a session library does, or that belongs to a framework which
// hands its context to another request once this one is answered. No interface
// tells, so that is every writer but those known to do neither.
func intercepted(w http.ResponseWriter) bool {
	for w := range unwrapped(w) {
		if !isPassivePackage(packageOf(w)) {
			return true
		}
	}
	return false
}

func isPassivePackage(path string) bool {
	const module = "github.com/penstock-gateway/penstock/"
	switch path {
	case "net/http", "golang.org/x/net/http2", "github.com/go-chi/chi/v5/middleware", module + "middleware":
		return true
	}
	return strings.HasPrefix(path, "net/http/") || strings.HasPrefix(path, module+"internal/")
}

// packageOf returns the import path of the package that declares w's type.
func packageOf(w http.ResponseWriter) string {
	t := reflect.TypeOf(w)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath()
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
