// Package echopenstock mounts Penstock's middleware in echo.
//
//	e.Use(auth, echopenstock.Identify(tenantAndCaller), echopenstock.Limit(store, "api"))
//	e.POST("/orders", createOrder, echopenstock.Idempotency(store))
//	e.GET("/catalog", listCatalog, echopenstock.Cache(store, 30*time.Second))
//
// An error that a handler returns goes through your middleware to HTTPErrorHandler,
// as it would without Penstock, and that answer is what is counted and replayed.
package echopenstock

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
	"github.com/penstock-gateway/penstock/middleware/internal/adapter"
)

// Limit is [middleware.Limit] for echo.
func Limit(store core.Limiter, policy string) echo.MiddlewareFunc {
	return Wrap(middleware.Limit(store, policy))
}

// Idempotency is [middleware.Idempotency] for echo.
func Idempotency(store core.Replays) echo.MiddlewareFunc { return Wrap(middleware.Idempotency(store)) }

// Cache is [middleware.Cache] for echo.
func Cache(store core.Cache, ttl time.Duration) echo.MiddlewareFunc {
	return Wrap(middleware.Cache(store, ttl))
}

// Identify is [middleware.Identify] for echo. Mount it after authentication.
func Identify(who func(echo.Context) (tenant, caller string)) echo.MiddlewareFunc {
	if who == nil {
		panic("echopenstock.Identify: the function is nil")
	}
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			tenant, caller := who(c)
			c.SetRequest(c.Request().WithContext(middleware.WithIdentity(c.Request().Context(), tenant, caller)))
			return next(c)
		}
	}
}

// Context returns echo's context for the request that an option such as Cost is called with.
func Context(r *http.Request) echo.Context {
	if call := adapter.Of[echo.Context](r); call != nil {
		return call.Context
	}
	return nil
}

// Wrap mounts any of Penstock's middleware, such as [middleware.LimitWith]. Its
// request has the route's template as Pattern, and the parameters as path values.
func Wrap(m func(http.Handler) http.Handler) echo.MiddlewareFunc {
	handler := adapter.Mount[echo.Context](m)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error { return serve(c, handler, next) }
	}
}

func serve(c echo.Context, handler http.Handler, next echo.HandlerFunc) (err error) {
	outer := c.Response()
	call := &adapter.Call[echo.Context]{Context: c, Client: adapter.Client{ResponseWriter: outer}}
	call.Next = func(w http.ResponseWriter, r *http.Request) {
		inner, request := echo.NewResponse(w, c.Echo()), c.Request()
		defer func() {
			request.MultipartForm = c.Request().MultipartForm // so that the server removes its files
			c.SetRequest(request)
		}()
		if r.URL.RawQuery != request.URL.RawQuery {
			defer setQuery(c, maps.Clone(c.QueryParams()))
			setQuery(c, r.URL.Query())
		}
		inner.Status = outer.Status
		c.SetResponse(inner)
		c.SetRequest(r)
		err = next(c)
		call.Client.Outcome = outcomeOf(err, inner.Committed)
	}
	r := call.Request(c.Request())
	r.Pattern = c.Path()
	for _, name := range c.ParamNames() {
		r.SetPathValue(name, c.Param(name))
	}

	after := outer // for the middleware outside, also after a panic
	defer func() { c.SetResponse(after) }()
	handler.ServeHTTP(&call.Client, r)
	switch {
	case call.Client.Status == 0:
	case call.Client.Answered:
		after = echo.NewResponse(adapter.Discard{}, c.Echo())
		after.Status, after.Size, after.Committed = outer.Status, outer.Size, true
	default:
		after = c.Response() // which leads through the middleware
	}
	return err
}

// setQuery replaces the query that echo has parsed, which it does only once.
func setQuery(c echo.Context, query url.Values) {
	clear(c.QueryParams())
	maps.Copy(c.QueryParams(), query)
}

func outcomeOf(err error, committed bool) adapter.Outcome {
	switch known, ok := errors.AsType[*echo.HTTPError](err); {
	case committed:
		return adapter.Outcome{Failed: err != nil}
	case err == nil:
		return adapter.Outcome{Status: http.StatusOK, Noted: true}
	case ok && known.Code != 0:
		return adapter.Outcome{Failed: true, Status: known.Code}
	}
	return adapter.Outcome{Failed: true, Status: http.StatusInternalServerError}
}
