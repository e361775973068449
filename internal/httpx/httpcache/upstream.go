package httpcache

import "net/http"

// An Upstream is a handler that forwards to another process. The proxy gives the
// cache one, to say that the answer depends on the request and on no context.
type Upstream struct {
	http.Handler

	// Uncached means that no route stores the URLs that it is asked for. The cache
	// then only obeys [InvalidationHeader], and leaves no trace in the answer.
	Uncached bool

	// CoversErrors means that the route which stores those URLs has stale_if_error.
	CoversErrors bool
}
