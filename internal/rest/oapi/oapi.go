// Package oapi is the strict chi server that oapi-codegen makes of openapi.yaml.
//
// One template, strict.tmpl, replaces the generator's own, which accepts unknown
// fields and trailing bytes and knows nothing of roles. It hands those steps to
// [Hooks].
package oapi

import (
	"net/http"

	"github.com/penstock-gateway/penstock/internal/service/access"
)

//go:generate go run github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen@v2.9.0 -config oapi-codegen.yaml ../../../openapi.yaml

// Hooks do what all operations have in common.
type Hooks interface {
	// Admit returns the operations as this caller may use them, or why the
	// request may not use op.
	Admit(w http.ResponseWriter, r *http.Request, op *Operation) (StrictServerInterface, error)

	// Leave is told when an admitted request has been answered.
	Leave(server StrictServerInterface)

	// Decode reads and validates the request's body.
	Decode(w http.ResponseWriter, r *http.Request, body any) error

	// Fail answers with an error.
	Fail(w http.ResponseWriter, r *http.Request, err error)
}

// An Operation is what the specification says of one route.
type Operation struct {
	Role  access.Role // from x-role; empty where no access key is needed
	Query []string    // the names of its query parameters
}
