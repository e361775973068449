package penstock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

var _ core.Events = (*Client)(nil)

var errUnsubscribed = fmt.Errorf("%w: the subscription is closed", core.ErrUnavailable)

const resubscribeGap = 100 * time.Millisecond

// Publish implements [core.Events]. It is not sent again after a lost reply.
func (c *Client) Publish(ctx context.Context, channel string, payload []byte) error {
	_, err := c.do(ctx, newCommand(onlyOnce, "PUBLISH").
		sized("channel", channel, core.MaxKeySize).sized("payload", string(payload), core.MaxValueSize))
	return err
}

// Subscribe implements [core.Events]. Each subscription has a connection of its
// own, and replaces it for as long as the access key is accepted.
func (c *Client) Subscribe(ctx context.Context, topics core.Topics) (core.Subscription, error) {
	if err := topics.Validate(); err != nil {
		return nil, err
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	s := &subscription{
		client: c, inbox: newInbox(), ready: make(chan struct{}),
		topics: core.Topics{Channels: slices.Clone(topics.Channels), Patterns: slices.Clone(topics.Patterns)},
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	go s.run()
	select {
	case <-s.ready:
		return s, nil
	case <-s.life.Done():
		return nil, context.Cause(s.life)
	case <-ctx.Done():
		s.end(errUnsubscribed)
		return nil, interrupted(ctx, nil)
	}
}

type subscription struct {
	client *Client
	topics core.Topics
	inbox  *inbox
	life   context.Context
	end    context.CancelCauseFunc

	ready  chan struct{} // closed by the first confirmation
	joined bool
}

func (s *subscription) run() {
	for s.life.Err() == nil {
		err := s.listen()
		if errors.Is(err, errClosed) || !errors.Is(err, core.ErrUnavailable) {
			s.end(err)
		}
		timing.Sleep(s.life, resubscribeGap)
	}
}

// listen subscribes on a new connection, and returns when that is lost.
func (s *subscription) listen() error {
	l, err := s.client.links.get(s.life)
	if err != nil {
		return err
	}
	defer func() {
		if s.life.Err() == nil {
			s.client.links.suspect(l)
		}
	}()
	// Messages may arrive before the last confirmation, and belong after the marker.
	s.inbox.pause()
	c, err := l.dial(s.life, s.receive)
	if err != nil {
		return connectError(err)
	}
	defer c.close()
	go c.keepAlive(max(l.timeout, leastPingTimeout))
	if err := s.subscribe(c); err != nil {
		return err
	}
	s.inbox.resume(s.joined)
	if !s.joined {
		s.joined = true
		close(s.ready)
	}
	select {
	case <-c.life.Done():
	case <-s.life.Done():
	}
	return core.ErrUnavailable
}

// subscribe sends a command for each topic, since each topic gets a reply.
func (s *subscription) subscribe(c *conn) error {
	var confirmations []pending
	for _, channel := range s.topics.Channels {
		confirmations = append(confirmations, c.start("SUBSCRIBE", channel))
	}
	for _, pattern := range s.topics.Patterns {
		confirmations = append(confirmations, c.start("PSUBSCRIBE", pattern))
	}
	for _, confirmation := range confirmations {
		_, err := confirmation.wait(s.life)
		if answer, answered := errors.AsType[refusal](err); answered {
			return serverError(answer)
		} else if err != nil {
			return connectError(err)
		}
	}
	return nil
}

// receive puts r into the inbox if it is a message.
func (s *subscription) receive(r reply) bool {
	f := r.fields()
	switch f.text() {
	case "message":
		s.inbox.put(core.Event{Channel: f.text(), Payload: f.bytes()})
	case "pmessage":
		s.inbox.put(core.Event{Pattern: f.text(), Channel: f.text(), Payload: f.bytes()})
	default:
		return false
	}
	return true
}

func (s *subscription) Next(ctx context.Context) (core.Event, error) {
	for s.life.Err() == nil {
		if event, ok := s.inbox.take(); ok {
			return event, nil
		}
		select {
		case <-s.inbox.news:
		case <-s.life.Done():
		case <-ctx.Done():
			return core.Event{}, ctx.Err()
		}
	}
	return core.Event{}, context.Cause(s.life)
}

func (s *subscription) Close() error {
	s.end(errUnsubscribed)
	return nil
}
