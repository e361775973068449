package events_test

import (
	"context"
	"errors"
	"testing"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/events"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func next(t *testing.T, sub *events.Subscription[int], want events.Event[int], wantErr error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()
	got, err := sub.Next(ctx)
	if is(t, err, wantErr); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestEmbedded(t *testing.T) {
	ctx := t.Context()
	store, err := engine.Open("")
	is(t, err, nil)
	sub, err := events.Subscribe[int](ctx, store, "a")
	is(t, err, nil)
	defer sub.Close()
	is(t, events.Publish(ctx, store.Namespace("other"), "a", 1), nil)
	is(t, events.Publish(ctx, store, "a", "text"), nil)
	is(t, events.Publish(ctx, store, "a", 2), nil)
	next(t, sub, events.Event[int]{Channel: "a"}, events.ErrMalformed)
	next(t, sub, events.Event[int]{Channel: "a", Value: 2}, nil)

	for range 3 {
		is(t, events.Publish(ctx, store, "a", make([]byte, core.MaxValueSize)), nil)
	}
	next(t, sub, events.Event[int]{Missed: true}, nil)
	is(t, events.Publish(ctx, store, "a", 3), nil)
	next(t, sub, events.Event[int]{Channel: "a", Value: 3}, nil)
	is(t, store.Close(), nil)
	next(t, sub, events.Event[int]{}, core.ErrUnavailable)
}

func TestSubscriptionOutlivesTheServer(t *testing.T) {
	ctx, server := t.Context(), testkit.Serve(t)
	client, err := penstock.Dial(ctx, server.RESP, penstock.WithTimeout(testkit.Timeout))
	is(t, err, nil)
	sub, err := events.SubscribePatterns[int](ctx, client, "a:*")
	is(t, err, nil)
	defer sub.Close()
	for i := range 2 {
		server.Restart()
		next(t, sub, events.Event[int]{Missed: true}, nil)
		is(t, events.Publish(ctx, client, "a:1", i), nil)
		next(t, sub, events.Event[int]{Channel: "a:1", Value: i}, nil)
	}
	is(t, client.Close(), nil)
	if _, err := sub.Next(ctx); !errors.Is(err, core.ErrUnavailable) {
		t.Errorf("after the client was closed: %v", err)
	}
}
