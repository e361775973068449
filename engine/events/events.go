// Package events sends typed messages to whoever is listening at that moment,
// on the embedded engine or the client. Nothing is stored: use package jobs for
// what must arrive.
//
// Values travel as JSON, except that a []byte is sent as it is.
package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/internal/payload"
)

// ErrMalformed means that one message was not of the subscription's type. The
// subscription goes on.
var ErrMalformed = errors.New("penstock: malformed event")

// Publish sends a value to the subscribers of a channel.
func Publish[T any](ctx context.Context, store core.Events, channel string, value T) error {
	data, err := payload.Encode(value)
	if err != nil {
		return fmt.Errorf("encode event: %w", err)
	}
	return store.Publish(ctx, channel, data)
}

// An Event is a message, or the marker of a gap.
type Event[T any] struct {
	Channel string
	Value   T

	// Missed, with nothing else set, says that messages may have been lost here.
	// Later ones will arrive, so this is the moment to reload.
	Missed bool
}

// A Subscription outlives lost connections. It must be closed.
type Subscription[T any] struct{ raw core.Subscription }

// Subscribe listens to channels, from the moment it returns.
func Subscribe[T any](ctx context.Context, store core.Events, channels ...string) (*Subscription[T], error) {
	return subscribe[T](ctx, store, core.Topics{Channels: channels})
}

// SubscribePatterns listens to the channels that match globs, such as "branch:*".
func SubscribePatterns[T any](ctx context.Context, store core.Events, patterns ...string) (*Subscription[T], error) {
	return subscribe[T](ctx, store, core.Topics{Patterns: patterns})
}

func subscribe[T any](ctx context.Context, store core.Events, topics core.Topics) (*Subscription[T], error) {
	raw, err := store.Subscribe(ctx, topics)
	if err != nil {
		return nil, err
	}
	return &Subscription[T]{raw}, nil
}

// Next waits for the next event. One goroutine at a time may call it.
func (s *Subscription[T]) Next(ctx context.Context) (Event[T], error) {
	raw, err := s.raw.Next(ctx)
	event := Event[T]{Channel: raw.Channel, Missed: raw.Missed}
	if err != nil || raw.Missed {
		return event, err
	}
	if event.Value, err = payload.Decode[T](raw.Payload); err != nil {
		return event, fmt.Errorf("%w on %q: %w", ErrMalformed, raw.Channel, err)
	}
	return event, nil
}

// Close ends the subscription.
func (s *Subscription[T]) Close() error { return s.raw.Close() }
