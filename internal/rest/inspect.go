package rest

import (
	"cmp"
	"context"
	"encoding/base64"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rest/inspect"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/rules/fill"
	"github.com/penstock-gateway/penstock/internal/service/access"
)

const defaultPageSize = 100

func (s *session) reader() inspect.Reader {
	return inspect.Reader{Space: s.Node.Backend.Namespace(s.grant.Namespace)}
}

// keyPage reads a page whose cursor is a key, encoded because keys need not be text.
func keyPage(after string, size *int) (inspect.Page, error) {
	key, err := base64.RawURLEncoding.DecodeString(after)
	if err != nil {
		return inspect.Page{}, invalidField("after", "must be the next of an earlier page")
	}
	page, err := pageOf(string(key), size)
	return inspect.Page{After: page.After, Size: cmp.Or(page.Size, defaultPageSize)}, err
}

func keyCursor(key string) string { return base64.RawURLEncoding.EncodeToString([]byte(key)) }

func (s *session) ListRecords(ctx context.Context, r oapi.ListRecordsRequestObject) (oapi.ListRecordsResponseObject, error) {
	p := r.Params
	page, err := keyPage(p.After, p.PageSize)
	if err != nil {
		return nil, err
	}
	if p.State != "" && !p.State.Valid() {
		return nil, invalidField("state", "must be pending, completed or unknown")
	}
	filter := inspect.RecordFilter{Key: p.Key, Tenant: p.Tenant, Caller: p.Caller, State: core.ClaimState(p.State)}
	records, next, err := s.reader().Records(ctx, filter, page)
	return oapi.ListRecords200JSONResponse{Records: mapped(records, showRecord), Next: keyCursor(next)}, err
}

func (s *session) InspectRecord(ctx context.Context, r oapi.InspectRecordRequestObject) (oapi.InspectRecordResponseObject, error) {
	record, err := s.reader().Record(ctx, r.Params.Key)
	if record == nil || err != nil {
		return nil, cmp.Or[error](err, problem.New(problem.NotFound, "The key is free: it was never claimed, was freed or has expired."))
	}
	shown := showRecord(record)
	if s.grant.Role == access.Admin && record.State == core.Completed {
		shown.Stored = showStored(record.Result)
	}
	return oapi.InspectRecord200JSONResponse(shown), nil
}

func showRecord(r *inspect.Record) oapi.Record {
	onUnknown := core.Hold
	if r.Retry {
		onUnknown = core.Retry
	}
	return oapi.Record{
		Key: r.Key, Tenant: r.Tenant, Caller: r.Caller, ClientKey: r.ClientKey,
		State: oapi.RecordState(r.State), Attempt: r.Attempt, AttemptID: r.AttemptID.String(),
		Method: r.Method, Path: r.Path, OnUnknown: string(onUnknown), Database: r.Database,
		Began: r.Began, LockedUntil: r.LockedUntil, Expires: r.Expires, Status: r.Status, Size: r.Size,
		ResponseTooLarge: r.TooLarge, SettledForMs: r.SettledFor.Milliseconds(),
	}
}

func (s *session) ListEntries(ctx context.Context, r oapi.ListEntriesRequestObject) (oapi.ListEntriesResponseObject, error) {
	page, err := keyPage(r.Params.After, r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	var tags []string
	if r.Params.Tag != "" {
		tags = append(tags, r.Params.Tag)
	}
	if r.Params.URL != "" {
		tag, err := pageTag("url", r.Params.URL)
		if err != nil {
			return nil, err
		}
		tags = append(tags, tag)
	}
	entries, next, err := s.reader().Entries(ctx, tags, page)
	return oapi.ListEntries200JSONResponse{Entries: mapped(entries, showEntry), Next: keyCursor(next)}, err
}

func (s *session) InspectEntry(ctx context.Context, r oapi.InspectEntryRequestObject) (oapi.InspectEntryResponseObject, error) {
	entry, err := s.reader().Entry(ctx, r.Params.Key)
	if entry == nil || err != nil {
		return nil, cmp.Or[error](err, problem.New(problem.NotFound, "Nothing is cached under this key."))
	}
	shown := showEntry(entry)
	switch page, notPage := format.ParseCacheEntry(entry.Value); {
	case s.grant.Role != access.Admin, entry.Pass:
	case notPage == nil:
		shown.Stored = showStored(page.Response)
	default:
		shown.Stored = &oapi.Stored{Value: new(string)}
		*shown.Stored.Value, shown.Stored.Encoding = encodeBytes(entry.Value)
	}
	return oapi.InspectEntry200JSONResponse(shown), nil
}

func showEntry(e *inspect.Entry) oapi.CachedEntry {
	states := [...]oapi.CachedEntryState{
		fill.Fresh: oapi.CachedEntryStateFresh, fill.Stale: oapi.CachedEntryStateStale, fill.Kept: oapi.CachedEntryStateKept,
	}
	return oapi.CachedEntry{
		Key: e.Key, State: states[e.Age], Filling: e.Filling, Tags: e.Tags, Size: e.Size, FreshUntil: e.FreshUntil, Expires: e.Expires,
		URL: e.URL, Tenant: e.Tenant, Caller: e.Caller, Vary: e.Vary, Variant: e.Variant, Status: e.Status, Pass: e.Pass,
	}
}
