package api

import (
	"context"
	"slices"

	"github.com/penstock-gateway/penstock/api/internal/oapi"
	"github.com/penstock-gateway/penstock/internal/access"
	"github.com/penstock-gateway/penstock/internal/backend"
	"github.com/penstock-gateway/penstock/internal/catalog"
	"github.com/penstock-gateway/penstock/internal/problem"
)

func (s *session) ListNamespaces(context.Context, oapi.ListNamespacesRequestObject) (oapi.ListNamespacesResponseObject, error) {
	names, err := s.namespaces()
	return oapi.ListNamespaces200JSONResponse{Namespaces: names}, err
}

func (d *door) namespaces() ([]string, error) {
	names := []string{backend.DefaultNamespace}
	for page := (catalog.Page{Size: catalog.MaxPageSize}); ; {
		keys, next, err := d.Node.Catalog.Keys(page)
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			if key.Value.Namespace != "" {
				names = append(names, key.Value.Namespace)
			}
		}
		if page.After = next; next == "" {
			slices.Sort(names)
			return slices.Compact(names), nil
		}
	}
}

// enter moves a grant to the namespace that a request names. A misspelt one is
// refused, or its emptiness would pass for an answer.
func (d *door) enter(grant *access.Grant, namespace string) error {
	if namespace == "" || namespace == grant.Namespace {
		return nil
	}
	if grant.Role != access.Admin {
		return problem.New(problem.Forbidden, "Only the admin role may name another namespace than its own.")
	}
	known, err := d.namespaces()
	if err != nil {
		return err
	}
	if !slices.Contains(known, namespace) {
		return invalidField("namespace", "is not the namespace of any access key")
	}
	grant.Namespace = namespace
	return nil
}
