package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/engine/events"
)

const heartbeat = 15 * time.Second

func waitersOf(branch string) string { return "branch:" + branch + ":waiters" }

func (r *restaurant) tellWaiters(ctx context.Context, o order) error {
	return events.Publish(ctx, r.store, waitersOf(o.Branch), o)
}

// streamEvents sends a branch's orders as server-sent events. A "reload" event,
// at the start and after any gap, tells the page to fetch the open orders.
func (r *restaurant) streamEvents(w http.ResponseWriter, req *http.Request) error {
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	defer context.AfterFunc(r.closing, cancel)()
	sub, err := events.Subscribe[order](ctx, r.store, waitersOf(req.PathValue("branch")))
	if err != nil {
		return err
	}
	defer sub.Close()

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	token, _ := claimsOf(req)
	for frame := reload; frame != ""; frame = nextFrame(ctx, sub) {
		// The stream outlives the check that let it in, and must not outlive a logout.
		if revoked, err := r.store.Revoked(ctx, token); revoked || err != nil {
			break
		}
		if _, err := fmt.Fprint(w, frame); err != nil || http.NewResponseController(w).Flush() != nil {
			break
		}
	}
	return nil
}

const reload = "event: reload\ndata: {}\n\n"

// nextFrame returns "" when the stream is over.
func nextFrame(ctx context.Context, sub *events.Subscription[order]) string {
	ctx, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	switch event, err := sub.Next(ctx); {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, events.ErrMalformed):
		return ": still here\n\n"
	case err != nil:
		return ""
	case event.Missed:
		return reload
	default:
		data, _ := json.Marshal(event.Value) // strings always marshal
		return fmt.Sprintf("event: order\ndata: %s\n\n", data)
	}
}
