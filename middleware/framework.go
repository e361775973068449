package middleware

import (
	"context"
	"iter"
	"net/http"
	"reflect"
	"strings"

	"github.com/penstock-gateway/penstock/middleware/internal/adapter"
)

// Gin and echo do not keep to net/http's rules. Our adapters say what a handler did
// there. Without them, the frameworks are known by their writers, so as not to import them.

// A ginWriter is gin's ResponseWriter. Its WriteHeader only notes a status,
// which may change until the first write, as may the headers. Under a generic
// wrapper a handler reaches it directly with WriteHeaderNow, WriteString and Flush.
type ginWriter interface {
	http.ResponseWriter
	WriteHeaderNow()
	Written() bool
	Status() int
	Size() int // negative until the header is written
}

// frameworkOf returns the first writer, of w and those that it wraps, that belongs
// to an adapter, to gin or to echo. It is nil outside them.
func frameworkOf(w http.ResponseWriter) http.ResponseWriter {
	for w := range unwrapped(w) {
		switch w.(type) {
		case *adapter.Client, ginWriter:
			return w
		}
		if strings.HasPrefix(packageOf(w), "github.com/labstack/echo") {
			return w
		}
	}
	return nil
}

// inFramework reports whether w belongs to a framework, which may answer for a
// handler after middleware has returned. One that wrote nothing has then not answered 200.
func inFramework(w http.ResponseWriter) bool { return frameworkOf(w) != nil }

// adapterOf returns nil unless the middleware is mounted by one of our adapters.
func adapterOf(w http.ResponseWriter) *adapter.Client {
	client, _ := frameworkOf(w).(*adapter.Client)
	return client
}

// ginWriterOf returns nil unless a handler can reach gin's writer past the middleware.
func ginWriterOf(w http.ResponseWriter) ginWriter {
	gin, _ := frameworkOf(w).(ginWriter)
	return gin
}

// keepsQuery reports whether a handler may read the query as it was before the
// middleware. Gin and echo keep it once outer middleware has read it.
func keepsQuery(w http.ResponseWriter) bool {
	if client := adapterOf(w); client != nil {
		return client.KeepsQuery
	}
	return inFramework(w)
}

// outcomeOf returns what is known of a handler that has returned to its framework.
func outcomeOf(w http.ResponseWriter) adapter.Outcome {
	if client := adapterOf(w); client != nil {
		return client.Outcome
	}
	if gin := ginWriterOf(w); gin != nil && (gin.Written() || gin.Status() != http.StatusOK) {
		return adapter.Outcome{Status: gin.Status(), Noted: true}
	}
	return adapter.Outcome{}
}

// ginContextKey is the key under which a *gin.Context finds itself.
const ginContextKey = "_gin-gonic/gin/contextkey"

// isGinContext reports whether ctx is or derives from a *gin.Context. Gin hands
// that to another request, so no refresh may use it in the background.
func isGinContext(ctx context.Context) bool { return ctx.Value(ginContextKey) != nil }

// valueOf is ctx.Value for a context that a handler has passed. That may be a
// *gin.Context, which by default hides the values of its request.
func valueOf(ctx context.Context, key any) any {
	if value := ctx.Value(key); value != nil || !isGinContext(ctx) {
		return value
	}
	if field := reflect.Indirect(reflect.ValueOf(ctx.Value(ginContextKey))).FieldByName("Request"); field.IsValid() {
		if r, _ := reflect.TypeAssert[*http.Request](field); r != nil {
			return r.Context().Value(key)
		}
	}
	return nil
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
