package main

import (
	"errors"
	"net/http"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
	"github.com/penstock-gateway/penstock/cmd/penstock/internal/remote"
	"github.com/penstock-gateway/penstock/engine/core"
)

// The exit codes.
const (
	exitOK          = 0
	exitFailure     = 1 // the command was understood, and failed
	exitUsage       = 2 // a wrong command, flag, argument or PENSTOCK_* variable
	exitNotFound    = 3
	exitDenied      = 4 // no access key, a wrong one, or one with another role
	exitConflict    = 5 // the thing is not in a state that allows the change
	exitUnavailable = 6 // worth another try; a change may have been made
)

// exitCodeOf sorts the failures of a command that was understood.
func exitCodeOf(err error) int {
	switch invalid, _ := errors.AsType[*core.InvalidError](err); {
	case errors.Is(err, admin.ErrAmbiguous), invalid != nil && invalid.Field == "backend":
		return exitUsage
	case errors.Is(err, admin.ErrNotFound):
		return exitNotFound
	case errors.Is(err, remote.ErrUnreachable):
		return exitUnavailable
	}
	switch remote.StatusOf(err) {
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusRequestEntityTooLarge:
		return exitUsage
	case http.StatusNotFound:
		return exitNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		return exitDenied
	case http.StatusConflict, http.StatusPreconditionFailed:
		return exitConflict
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return exitUnavailable
	}
	return exitFailure
}
