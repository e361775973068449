package rest

import (
	"context"

	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
)

func (s *session) ListAccessKeys(_ context.Context, r oapi.ListAccessKeysRequestObject) (oapi.ListAccessKeysResponseObject, error) {
	page, err := pageOf(r.Params.After, r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	entries, next, err := s.Node.Catalog.Keys(page)
	return oapi.ListAccessKeys200JSONResponse{Keys: mapped(entries, showAccessKey), Next: next}, err
}

func (s *session) GetAccessKey(_ context.Context, r oapi.GetAccessKeyRequestObject) (oapi.GetAccessKeyResponseObject, error) {
	entry, err := s.Node.Catalog.Key(r.Name)
	shown := showAccessKey(entry)
	return oapi.GetAccessKey200JSONResponse{Body: shown, Headers: oapi.GetAccessKey200ResponseHeaders{ETag: shown.Etag}}, err
}

func (s *session) PutAccessKey(ctx context.Context, r oapi.PutAccessKeyRequestObject) (oapi.PutAccessKeyResponseObject, error) {
	condition, err := checkPut(r.Name, r.Body.Name, r.Params.IfMatch, r.Params.IfNoneMatch)
	if err != nil {
		return nil, err
	}
	entry, created, err := s.Node.Catalog.PutKey(ctx, readAccessKey(r.Name, r.Body), condition)
	if err != nil {
		return nil, err
	}
	s.Node.OutwaitLeases() // under which a revoked key still reads its copies
	shown := showAccessKey(entry)
	s.audit("put key", r.Name, "role", shown.Role, "namespace", shown.Namespace, "scripts", shown.Scripts, "new_secret", created || r.Body.Secret != "")
	if created {
		return oapi.PutAccessKey201JSONResponse{Body: shown, Headers: oapi.PutAccessKey201ResponseHeaders{ETag: shown.Etag}}, nil
	}
	return oapi.PutAccessKey200JSONResponse{Body: shown, Headers: oapi.PutAccessKey200ResponseHeaders{ETag: shown.Etag}}, nil
}

func (s *session) DeleteAccessKey(ctx context.Context, r oapi.DeleteAccessKeyRequestObject) (oapi.DeleteAccessKeyResponseObject, error) {
	defer s.Node.OutwaitLeases()
	return oapi.DeleteAccessKey204Response{}, s.remove(ctx, "delete key", r.Name, r.Params.IfMatch, s.Node.Catalog.DeleteKey)
}

func readAccessKey(name string, k *oapi.AccessKey) catalog.Key {
	return catalog.Key{Name: name, Role: access.Role(k.Role), Namespace: k.Namespace, Scripts: k.Scripts, Secret: k.Secret}
}

// showAccessKey shows a secret only where the catalog has just generated it.
func showAccessKey(e catalog.Entry[catalog.Key]) oapi.AccessKey {
	k := e.Value
	return oapi.AccessKey{
		Name: k.Name, Role: oapi.Role(k.Role), Namespace: k.Namespace, Scripts: k.Scripts, Secret: k.Secret,
		Source: oapi.Source(e.Source), Etag: etag(e.Version),
	}
}
