package core

import (
	"context"
	"slices"
)

// Events passes messages to whoever is subscribed at that moment. Nothing is
// stored. Package events adds types.
type Events interface {
	// Publish sends a message of up to [MaxValueSize] bytes.
	Publish(ctx context.Context, channel string, payload []byte) error

	// Subscribe returns once every later message will arrive, or else a marker
	// in its place. Ctx bounds only this call.
	Subscribe(ctx context.Context, topics Topics) (Subscription, error)
}

// Topics say what to subscribe to. A message arrives once for each that it matches.
type Topics struct {
	Channels []string
	Patterns []string // globs, with *, ? and [a-z]
}

// A Subscription outlives lost connections. It must be closed.
type Subscription interface {
	// Next waits for the next event. One goroutine at a time may call it. It
	// fails with [ErrUnavailable] once the subscription or its store is closed.
	Next(ctx context.Context) (Event, error)

	// Close ends the subscription.
	Close() error
}

// An Event is a message, or the marker of a gap.
type Event struct {
	Channel string
	Pattern string // that it matched, if it came through one
	Payload []byte

	// Missed, with nothing else set, says that messages may have been lost here,
	// to a broken connection or because the subscriber fell 32 MiB behind. The
	// subscription is whole again by then, so this is the moment to reload.
	Missed bool
}

// Validate returns an [*InvalidError] unless there are topics, all within [MaxKeySize].
func (t Topics) Validate() error {
	names := slices.Concat(t.Channels, t.Patterns)
	if len(names) == 0 {
		return &InvalidError{Field: "topics", Reason: "must have a channel or a pattern"}
	}
	if slices.ContainsFunc(names, func(name string) bool { return len(name) > MaxKeySize }) {
		return &InvalidError{Field: "topics", Reason: "must be at most 64 KiB each"}
	}
	return nil
}
