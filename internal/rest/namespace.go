package rest

import (
	"context"
	"slices"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/access"
)

func (s *session) ListNamespaces(context.Context, oapi.ListNamespacesRequestObject) (oapi.ListNamespacesResponseObject, error) {
	return oapi.ListNamespaces200JSONResponse{Namespaces: s.Node.Catalog.View().Namespaces()}, nil
}

// enter moves a grant to the namespace that a request names. A misspelt one is
// refused, or its emptiness would pass for an answer.
func (d *Handler) enter(grant *access.Grant, namespace string) error {
	if namespace == "" || namespace == grant.Namespace {
		return nil
	}
	if grant.Role != access.Admin {
		return problem.New(problem.Forbidden, "Only the admin role may name another namespace than its own.")
	}
	if !slices.Contains(d.Node.Catalog.View().Namespaces(), namespace) {
		return invalidField("namespace", "is not the namespace of any access key")
	}
	grant.Namespace = namespace
	return nil
}
