package rest

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
)

const writeInDoubt = "A write may still have happened."

// Fail implements [oapi.Hooks].
func (d *Handler) Fail(w http.ResponseWriter, r *http.Request, err error) {
	p := problemOf(err)
	switch p.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="penstock"`)
	case http.StatusServiceUnavailable:
		if r.Method == http.MethodGet && p.Detail == writeInDoubt {
			p.Detail = "Nothing could be read. Try again."
		}
	case http.StatusInternalServerError:
		d.Logger.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	}
	p.Write(w)
}

func problemOf(err error) *problem.Problem {
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		return p
	}
	if wrong, ok := errors.AsType[*core.InvalidError](err); ok {
		return invalidField(restField(wrong.Field), wrong.Reason)
	}
	switch {
	case errors.Is(err, core.ErrNotOwner):
		return problem.New(problem.NotOwner, "The claim expired, was used, was taken over or never existed.")
	case errors.Is(err, core.ErrNothingToSettle):
		return problem.New(problem.NothingToSettle, "The record is in another state, or has had another attempt. Look at it again.")
	case errors.Is(err, core.ErrWrongType):
		return problem.New(problem.WrongType, "The key holds another kind of value, which is unchanged. Use another key.")
	case errors.Is(err, core.ErrUnknownPolicy):
		return problem.New(problem.UnknownPolicy, sentence(err)+" Define it in the config file or over the admin API.")
	case errors.Is(err, core.ErrUnknownAPIKey):
		return problem.New(problem.NotFound, "The tenant has no API key with this ID.")
	case errors.Is(err, core.ErrAPIKeyExists):
		return problem.New(problem.APIKeyExists, "Another API key has this secret. Revoke that one first.")
	case errors.Is(err, core.ErrInvalid):
		return problem.New(problem.Invalid, sentence(err))
	case errors.Is(err, catalog.ErrNotFound):
		return problem.New(problem.NotFound, "Nothing has this name.")
	case errors.Is(err, catalog.ErrVersion):
		return problem.New(problem.PreconditionFailed, "Read the entry again, and repeat the change with its ETag.")
	case errors.Is(err, catalog.ErrConflict):
		return problem.New(problem.CatalogConflict, sentence(err))
	case errors.Is(err, core.ErrFull):
		return problem.New(problem.Full, sentence(err)).After(time.Second)
	case problem.IsOutage(err), errors.Is(err, context.Canceled):
		return problem.New(problem.Unavailable, writeInDoubt).After(time.Second)
	}
	return problem.New(problem.Internal, "The server's log has the cause.")
}

// restField returns REST's name for a field that the engine names.
func restField(field string) string {
	switch field {
	case "period", "lock", "retention", "wait", "fill", "ttl", "stale", "keep", "delay", "pause":
		return field + "_ms"
	case "id":
		return "charge_id"
	case "letter":
		return "letters"
	case "result":
		return "response"
	}
	if strings.HasSuffix(field, ".period") {
		return field + "_ms"
	}
	return field
}

// parameterProblem explains why the generated code could not bind a parameter.
func parameterProblem(err error) *problem.Problem {
	if wrong, ok := errors.AsType[*oapi.InvalidParamFormatError](err); ok {
		return invalidField(wrong.ParamName, "cannot be read: "+clip(wrong.Err.Error()))
	}
	return problem.New(problem.Malformed, sentence(err))
}

// invalidField makes a 422 of a reason that continues a sentence.
func invalidField(field, reason string) *problem.Problem {
	field = clip(field)
	p := problem.New(problem.Invalid, field+" "+reason+".")
	p.Field = field
	return p
}

func stopping() *problem.Problem {
	return problem.New(problem.Unavailable, "The server is stopping.").After(time.Second)
}

// unready says why the store is not healthy. Anyone may ask, so it shows no path
// or address from the error itself.
func unready(health error) error {
	switch {
	case health == nil:
		return nil
	case errors.Is(health, core.ErrFull):
		return problem.New(problem.Full, "The disk is full. Durable writes are refused until there is space.").After(time.Second)
	}
	return problem.New(problem.Unavailable, "The store has failed or cannot be reached. The log has the cause.").After(time.Second)
}

func sentence(err error) string {
	text := clip(strings.TrimPrefix(err.Error(), "penstock: "))
	return strings.ToUpper(text[:1]) + text[1:] + "."
}

// clip bounds how much of a client's input an error echoes.
func clip(text string) string {
	const most = 256
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}
