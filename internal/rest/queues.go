package rest

import (
	"cmp"
	"context"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/access"
)

func (s *session) EnqueueJob(ctx context.Context, r oapi.EnqueueJobRequestObject) (oapi.EnqueueJobResponseObject, error) {
	b := r.Body
	payload, err := format.DecodeBytes("payload", *b.Payload, string(b.Encoding))
	if err != nil {
		return nil, err
	}
	added, err := s.store.Enqueue(ctx, r.Queue, core.NewJob{
		Payload: payload, Delay: duration(b.DelayMs), At: b.At, Key: orZero(b.Key), Keep: duration(orZero(b.KeepMs)),
	})
	return oapi.EnqueueJob200JSONResponse{ID: added.ID, Duplicate: added.Duplicate}, err
}

func (s *session) ListQueues(ctx context.Context, r oapi.ListQueuesRequestObject) (oapi.ListQueuesResponseObject, error) {
	page, err := pageOf(r.Params.After, r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	names, err := s.store.QueueNames(ctx)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name <= page.After })
	shown := oapi.ListQueues200JSONResponse{Queues: make([]oapi.Queue, min(len(names), cmp.Or(page.Size, defaultPageSize)))}
	if n := len(shown.Queues); n < len(names) {
		shown.Next = names[n-1]
	}
	for i := range shown.Queues {
		if shown.Queues[i], err = s.showQueue(ctx, names[i]); err != nil {
			return nil, err
		}
	}
	return shown, nil
}

func (s *session) GetQueue(ctx context.Context, r oapi.GetQueueRequestObject) (oapi.GetQueueResponseObject, error) {
	shown, err := s.showQueue(ctx, r.Queue)
	return oapi.GetQueue200JSONResponse(shown), err
}

func (s *session) showQueue(ctx context.Context, name string) (oapi.Queue, error) {
	d, err := s.store.QueueDepth(ctx, name)
	return oapi.Queue{Name: name, Ready: d.Ready, Delayed: d.Delayed, Running: d.Running, Dead: d.Dead}, err
}

func (s *session) ListDeadLetters(ctx context.Context, r oapi.ListDeadLettersRequestObject) (oapi.ListDeadLettersResponseObject, error) {
	page, err := pageOf(r.Params.After, r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	letters, err := s.store.DeadLetters(ctx, r.Queue, page.After, cmp.Or(page.Size, defaultPageSize))
	shown := oapi.ListDeadLetters200JSONResponse{Letters: mapped(letters, s.showLetter)}
	if len(letters) == 0 {
		return shown, err
	}
	last := letters[len(letters)-1].ID
	more, err := s.store.DeadLetters(ctx, r.Queue, last, 1)
	if len(more) > 0 {
		shown.Next = last
	}
	return shown, err
}

func (s *session) showLetter(l core.DeadLetter) oapi.DeadLetter {
	shown := oapi.DeadLetter{ID: l.ID, JobID: l.JobID, Attempts: l.Attempts, Died: l.Died.UTC(), Reason: l.Reason}
	if s.grant.Role.Covers(access.Admin) {
		payload, encoding := encodeBytes(l.Payload)
		shown.Payload, shown.Encoding = &payload, encoding
	}
	return shown
}

func (s *session) RequeueDeadLetters(ctx context.Context, r oapi.RequeueDeadLettersRequestObject) (oapi.RequeueDeadLettersResponseObject, error) {
	found, err := s.store.Requeue(ctx, r.Queue, r.Body.Letters...)
	if found > 0 {
		s.audit("requeue dead letters", r.Queue, "namespace", s.grant.Namespace, "found", found)
	}
	return oapi.RequeueDeadLetters200JSONResponse{Found: found}, err
}

func (s *session) DiscardDeadLetters(ctx context.Context, r oapi.DiscardDeadLettersRequestObject) (oapi.DiscardDeadLettersResponseObject, error) {
	found, err := s.store.Discard(ctx, r.Queue, r.Body.Letters...)
	if found > 0 {
		s.audit("discard dead letters", r.Queue, "namespace", s.grant.Namespace, "found", found)
	}
	return oapi.DiscardDeadLetters200JSONResponse{Found: found}, err
}
