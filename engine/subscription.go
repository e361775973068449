package engine

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/pubsub"
)

var _ core.Events = (*Engine)(nil)

var errEventsClosed = fmt.Errorf("%w: the engine or the subscription is closed", core.ErrUnavailable)

// Publish implements [core.Events].
func (e *Engine) Publish(ctx context.Context, channel string, payload []byte) error {
	switch {
	case len(channel) > core.MaxKeySize:
		return &core.InvalidError{Field: "channel", Reason: fmt.Sprintf("must be at most %d bytes", core.MaxKeySize)}
	case len(payload) > core.MaxValueSize:
		return &core.InvalidError{Field: "payload", Reason: fmt.Sprintf("must be at most %d bytes", core.MaxValueSize)}
	case e.node.Life.Err() != nil:
		return errEventsClosed
	case ctx.Err() != nil:
		return ctx.Err()
	}
	_, err := e.node.Events.Namespace(e.namespace).Send(ctx, pubsub.Channel, channel, payload)
	return err
}

// Subscribe implements [core.Events].
func (e *Engine) Subscribe(_ context.Context, topics core.Topics) (core.Subscription, error) {
	if err := topics.Validate(); err != nil {
		return nil, err
	}
	if e.node.Life.Err() != nil {
		return nil, errEventsClosed
	}
	s := &subscription{broker: e.node.Events.Namespace(e.namespace), news: make(chan struct{}, 1)}
	s.life, s.end = context.WithCancel(e.node.Life)
	s.join(topics)
	return s, nil
}

type subscription struct {
	broker *pubsub.Broker
	life   context.Context
	end    context.CancelFunc
	news   chan struct{}
	taken  []pubsub.Message

	mu         sync.Mutex // guards subscriber, which is replaced after a gap
	subscriber *pubsub.Subscriber
}

func (s *subscription) join(topics core.Topics) {
	s.subscriber = s.broker.NewSubscriber(func() {
		select {
		case s.news <- struct{}{}:
		default:
		}
	})
	for _, channel := range topics.Channels {
		s.subscriber.Subscribe(pubsub.Channel, channel)
	}
	for _, pattern := range topics.Patterns {
		s.subscriber.Subscribe(pubsub.Pattern, pattern)
	}
}

// take collects what has arrived, and reports whether some of it was lost.
func (s *subscription) take() (missed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var gap error
	if s.taken, gap = s.subscriber.Take(); gap != nil {
		old := s.subscriber
		s.join(core.Topics{Channels: old.Names(pubsub.Channel), Patterns: old.Names(pubsub.Pattern)})
		old.Close()
	}
	return gap != nil
}

func (s *subscription) Next(ctx context.Context) (core.Event, error) {
	for s.life.Err() == nil {
		if len(s.taken) == 0 && s.take() {
			return core.Event{Missed: true}, nil
		}
		if len(s.taken) > 0 {
			m := s.taken[0]
			s.taken[0], s.taken = pubsub.Message{}, s.taken[1:]
			return core.Event{Channel: m.Channel, Pattern: m.Pattern, Payload: bytes.Clone(m.Payload)}, nil
		}
		select {
		case <-s.news:
		case <-s.life.Done():
		case <-ctx.Done():
			return core.Event{}, ctx.Err()
		}
	}
	return core.Event{}, errEventsClosed
}

func (s *subscription) Close() error {
	s.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscriber.Close()
	return nil
}
