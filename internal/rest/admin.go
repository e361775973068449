package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
)

// audit logs a change that has been made, and who made it. It must never be
// handed a secret.
func (s *session) audit(action, name string, details ...any) {
	s.Logger.Info("admin change", append([]any{"action", action, "name", name, "by", s.grant.Name, "remote", s.remote}, details...)...)
}

// auditOperator is for what services also do all day. It logs only what is done
// with an admin key.
func (s *session) auditOperator(action, name string, details ...any) {
	if s.grant.Role == access.Admin && s.Node.Catalog.HasKeys() {
		s.audit(action, name, append(details, "namespace", s.grant.Namespace)...)
	}
}

// asJSON makes a value read the same in a text log as in a JSON log.
func asJSON(value any) json.RawMessage {
	data, _ := json.Marshal(value) // the same value is about to be the reply
	return data
}

// remove deletes an entry of the catalog with one of its Delete methods.
func (s *session) remove(ctx context.Context, action, name string, ifMatch *string,
	call func(context.Context, string, catalog.Condition) error,
) error {
	condition, err := conditionOf(ifMatch, nil)
	if err != nil {
		return err
	}
	if err := call(ctx, name, condition); err != nil {
		return err
	}
	s.audit(action, name)
	return nil
}

// checkPut checks what every PUT has, and returns its condition.
func checkPut(pathName, bodyName string, ifMatch, ifNoneMatch *string) (catalog.Condition, error) {
	if bodyName != "" && bodyName != pathName {
		return catalog.Condition{}, invalidField("name", "must match the name in the path")
	}
	return conditionOf(ifMatch, ifNoneMatch)
}

// conditionOf refuses a condition that it cannot honour, as ignoring one would
// let through the lost update that it was sent to prevent.
func conditionOf(ifMatch, ifNoneMatch *string) (catalog.Condition, error) {
	condition := catalog.Condition{Absent: ifNoneMatch != nil, Exists: ifMatch != nil}
	if condition.Absent && *ifNoneMatch != "*" {
		return condition, invalidField("If-None-Match", "must be *")
	}
	if ifMatch == nil || *ifMatch == "*" {
		return condition, nil
	}
	condition.Version = strings.Trim(*ifMatch, `"`) // a shell often eats the quotes
	if condition.Version == "" || strings.ContainsAny(condition.Version, `", `) {
		return condition, invalidField("If-Match", "must be one strong ETag, or *")
	}
	return condition, nil
}

func etag(version string) string { return `"` + version + `"` }

func pageOf(after string, size *int) (catalog.Page, error) {
	if size != nil && (*size < 1 || *size > catalog.MaxPageSize) {
		return catalog.Page{}, invalidField("page_size", fmt.Sprintf("must be from 1 to %d", catalog.MaxPageSize))
	}
	return catalog.Page{After: after, Size: orZero(size)}, nil
}

func (s *session) GetDryRun(context.Context, oapi.GetDryRunRequestObject) (oapi.GetDryRunResponseObject, error) {
	return oapi.GetDryRun200JSONResponse(s.dryRun()), nil
}

func (s *session) StartDryRun(ctx context.Context, r oapi.StartDryRunRequestObject) (oapi.StartDryRunResponseObject, error) {
	until := s.Node.Now().Add(duration(r.Body.DurationMs))
	if err := s.Node.Catalog.SetDryRun(ctx, until); err != nil {
		return nil, err
	}
	s.audit("start dry run", "*", "until", until)
	return oapi.StartDryRun200JSONResponse(s.dryRun()), nil
}

func (s *session) EndDryRun(ctx context.Context, _ oapi.EndDryRunRequestObject) (oapi.EndDryRunResponseObject, error) {
	if err := s.Node.Catalog.SetDryRun(ctx, time.Time{}); err != nil {
		return nil, err
	}
	s.audit("end dry run", "*")
	return oapi.EndDryRun204Response{}, nil
}

func (s *session) dryRun() oapi.DryRun {
	until := s.Node.Catalog.DryRunUntil()
	return oapi.DryRun{Active: !until.IsZero(), Until: until.UTC()}
}
