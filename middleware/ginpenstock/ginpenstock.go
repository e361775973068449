// Package ginpenstock mounts Penstock's middleware in gin.
//
//	r.Use(auth, ginpenstock.Identify(tenantAndCaller), ginpenstock.Limit(store, "api"))
//	r.POST("/orders", ginpenstock.Idempotency(store), createOrder)
//	r.GET("/catalog", ginpenstock.Cache(store, 30*time.Second), listCatalog)
//
// An error that a handler leaves in c.Errors is answered by your middleware, as
// it would be without Penstock, and that answer is what is counted and replayed.
package ginpenstock

import (
	"bytes"
	"io"
	"net/http"
	"reflect"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
	"github.com/penstock-gateway/penstock/middleware/internal/adapter"
)

// Limit is [middleware.Limit] for gin.
func Limit(store core.Limiter, policy string) gin.HandlerFunc {
	return Wrap(middleware.Limit(store, policy))
}

// Idempotency is [middleware.Idempotency] for gin.
func Idempotency(store core.Replays) gin.HandlerFunc { return Wrap(middleware.Idempotency(store)) }

// Cache is [middleware.Cache] for gin.
func Cache(store core.Cache, ttl time.Duration) gin.HandlerFunc {
	return Wrap(middleware.Cache(store, ttl))
}

// Identify is [middleware.Identify] for gin. Mount it after authentication.
func Identify(who func(*gin.Context) (tenant, caller string)) gin.HandlerFunc {
	if who == nil {
		panic("ginpenstock.Identify: the function is nil")
	}
	return func(c *gin.Context) {
		tenant, caller := who(c)
		c.Request = c.Request.WithContext(middleware.WithIdentity(c.Request.Context(), tenant, caller))
	}
}

// Context returns gin's context for the request that an option such as Cost is called with.
func Context(r *http.Request) *gin.Context {
	if call := adapter.Of[*gin.Context](r); call != nil {
		return call.Context
	}
	return nil
}

// Wrap mounts any of Penstock's middleware, such as [middleware.LimitWith]. Its
// request has the route's template as Pattern, and the parameters as path values.
func Wrap(m func(http.Handler) http.Handler) gin.HandlerFunc {
	handler := adapter.Mount[*gin.Context](m)
	return func(c *gin.Context) {
		outer := c.Writer
		call := &adapter.Call[*gin.Context]{Context: c, Client: adapter.Client{ResponseWriter: outer, CanNote: true, TellsSent: true, KeepsQuery: keepsQuery(c)}}
		var inner *writer
		call.Next = func(w http.ResponseWriter, r *http.Request) {
			inner = &writer{ResponseWriter: w, outer: outer, ctx: r.Context(), status: outer.Status(), size: unwritten}
			runChain(c, inner, r, &call.Client)
		}
		r := call.Request(c.Request)
		describe(r, c)

		after := outer // for the middleware outside, also after a panic
		defer func() { c.Writer = after }()
		handler.ServeHTTP(&call.Client, r)
		switch {
		case inner == nil:
			c.Abort()
			outer.WriteHeaderNow()
		case call.Client.Status != 0:
			after = c.Writer // inner, or the writer of an adapter further in that leads to it
			inner.leaveToOuter(&call.Client)
			if call.Client.Sent != nil {
				watchDeparture(c, call.Client.Sent)
			}
		case inner.Written():
			outer.WriteHeaderNow()
			if last, ok := c.Writer.(*writer); ok && last.ResponseWriter == (adapter.Discard{}) {
				after = last
			}
		}
	}
}

// describe gives r what only gin's context knows.
func describe(r *http.Request, c *gin.Context) {
	r.Pattern = c.FullPath()
	for _, param := range c.Params {
		r.SetPathValue(param.Key, param.Value)
	}
	if body, ok := c.Value(gin.BodyBytesKey).([]byte); ok { // ShouldBindBodyWith has read it
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
}

// keepsQuery reports whether gin has parsed the query, which it does only once.
func keepsQuery(c *gin.Context) bool {
	if c.Request.URL.RawQuery == "" {
		return false
	}
	parsed := reflect.ValueOf(c).Elem().FieldByName("queryCache")
	return !parsed.IsValid() || !parsed.IsZero()
}

// runChain runs the rest of gin's handlers with w and r.
func runChain(c *gin.Context, w *writer, r *http.Request, client *adapter.Client) {
	outer, errs := c.Request, len(c.Errors)
	defer func() {
		outer.MultipartForm = c.Request.MultipartForm // so that the server removes its files
		c.Request = outer
	}()
	c.Writer, c.Request = w, r
	c.Next()
	if _, ours := c.Writer.(*writer); !ours {
		if !w.Written() && (c.Writer.Written() || c.Writer.Status() != w.status) {
			// The answer went past the middleware, as that of Engine.HandleContext does.
			client.Status, client.CanNote = c.Writer.Status(), false
			return
		}
		c.Writer = w // middleware further in has finished with its own
	}
	client.Outcome = w.conclude(len(c.Errors) > errs)
}
