package penstock

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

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
	conn, hangUp, err := l.dedicate(s.life)
	if err != nil {
		return connectError(err)
	}
	defer hangUp()

	// Messages may arrive before the last confirmation, and belong after the marker.
	s.inbox.pause()
	lost := conn.SetPubSubHooks(valkey.PubSubHooks{OnMessage: func(m valkey.PubSubMessage) {
		s.inbox.put(core.Event{Channel: m.Channel, Pattern: m.Pattern, Payload: []byte(m.Message)})
	}})
	if err := s.subscribe(conn); err != nil {
		return err
	}
	s.inbox.resume(s.joined)
	if !s.joined {
		s.joined = true
		close(s.ready)
	}
	select {
	case <-lost:
	case <-s.life.Done():
	}
	return core.ErrUnavailable
}

func (s *subscription) subscribe(conn valkey.DedicatedClient) (err error) {
	if len(s.topics.Channels) > 0 {
		err = conn.Do(s.life, conn.B().Subscribe().Channel(s.topics.Channels...).Build()).Error()
	}
	if err == nil && len(s.topics.Patterns) > 0 {
		err = conn.Do(s.life, conn.B().Psubscribe().Pattern(s.topics.Patterns...).Build()).Error()
	}
	if refusal, answered := valkey.IsValkeyErr(err); answered {
		return serverError(refusal)
	} else if err != nil {
		return connectError(err)
	}
	return nil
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

// dedicate opens a connection that ends with the link. The driver lends one
// without a context, and so without [mayDial], which is why each needs a
// client of its own.
func (l *link) dedicate(ctx context.Context) (_ valkey.DedicatedClient, hangUp func(), _ error) {
	var lending atomic.Bool
	option := l.lender
	option.BlockingPoolSize, option.BlockingPoolCleanup = 1, 0
	option.DialCtxFn = func(_ context.Context, addr string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
		if !lending.Swap(false) {
			return nil, errNotSent
		}
		return l.dial(context.WithValue(ctx, mayDial{}, true), addr, dialer, config)
	}
	client, err := valkey.NewClient(option)
	if !errors.Is(err, errNotSent) {
		return nil, nil, fmt.Errorf("set up the connection of a subscription: %w", err)
	}
	lending.Store(true)
	conn, _ := client.Dedicate()
	return conn, func() { conn.Close(); client.Close() }, nil
}
