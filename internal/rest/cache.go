package rest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

func (s *session) GetEntry(ctx context.Context, r oapi.GetEntryRequestObject) (oapi.GetEntryResponseObject, error) {
	b := r.Body
	entry, err := await(ctx, s, b.WaitMs, func(ctx context.Context) (core.Entry, error) {
		return s.store.Get(ctx, b.Key, core.Lookup{Fill: duration(orZero(b.FillMs)), Wait: duration(b.WaitMs), Peek: b.Peek})
	})
	shown := oapi.GetEntry200JSONResponse{State: oapi.EntryState(entry.State), Token: formatToken(entry.Token)}
	value, encoding := encodeBytes(entry.Value)
	switch {
	case entry.State == core.Hit, entry.State == core.Stale:
		shown.Value, shown.Encoding = &value, encoding
	case entry.Kept:
		shown.Kept, shown.Encoding = &value, encoding
	}
	return shown, err
}

func (s *session) FillEntry(ctx context.Context, r oapi.FillEntryRequestObject) (oapi.FillEntryResponseObject, error) {
	b := r.Body
	value, err := format.DecodeBytes("value", *b.Value, string(b.Encoding))
	if err != nil {
		return nil, err
	}
	item := core.Item{Value: value, TTL: duration(b.TTLMs), Stale: duration(b.StaleMs), Keep: duration(b.KeepMs), Tags: b.Tags}
	return oapi.FillEntry204Response{}, withToken(b.Token, func(token core.Token) error {
		return s.store.Fill(ctx, b.Key, token, item)
	})
}

func (s *session) RenewFill(ctx context.Context, r oapi.RenewFillRequestObject) (oapi.RenewFillResponseObject, error) {
	return oapi.RenewFill204Response{}, withToken(r.Body.Token, func(token core.Token) error {
		return s.store.RenewFill(ctx, r.Body.Key, token, duration(r.Body.FillMs))
	})
}

func (s *session) AbandonFill(ctx context.Context, r oapi.AbandonFillRequestObject) (oapi.AbandonFillResponseObject, error) {
	return oapi.AbandonFill204Response{}, withToken(r.Body.Token, func(token core.Token) error {
		return s.store.AbandonFill(ctx, r.Body.Key, token)
	})
}

func (s *session) Invalidate(ctx context.Context, r oapi.InvalidateRequestObject) (oapi.InvalidateResponseObject, error) {
	b := r.Body
	urls, err := tagsOf("urls", b.Urls, format.URLTag)
	if err != nil {
		return nil, err
	}
	prefixes, err := tagsOf("prefixes", b.Prefixes, format.PrefixTag)
	if err != nil {
		return nil, err
	}
	tags := slices.Concat(b.Tags, urls, prefixes)
	var reply oapi.InvalidateResponseObject = oapi.Invalidate204Response{}
	if b.Count {
		reply = s.countReach(ctx, b.Keys, tags)
	}
	if err := s.store.Invalidate(ctx, b.Keys, tags); err != nil {
		return nil, err
	}
	s.auditOperator("purge", "*", "keys", len(b.Keys), "tags", len(b.Tags), "urls", len(urls), "prefixes", len(prefixes))
	return reply, nil
}

// countReach gives up early and never fails, since the invalidation matters more than its count.
func (s *session) countReach(ctx context.Context, keys, tags []string) oapi.Invalidate200JSONResponse {
	s.began = 0 // an operator's search is no latency
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	n, err := s.reader().Count(ctx, keys, tags)
	return oapi.Invalidate200JSONResponse{Reached: n, Partial: err != nil, Namespace: s.grant.Namespace}
}

func tagsOf(field string, urls []string, tagOf func(string) (string, error)) ([]string, error) {
	tags := make([]string, len(urls))
	for i, url := range urls {
		var err error
		if tags[i], err = tagOf(url); err != nil {
			return nil, invalidField(fmt.Sprintf("%s[%d]", field, i), err.Error())
		}
	}
	return tags, nil
}

func pageTag(field, rawURL string) (string, error) {
	tag, err := format.URLTag(rawURL)
	if err != nil {
		return "", invalidField(field, err.Error())
	}
	return tag, nil
}
