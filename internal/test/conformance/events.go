package conformance

import (
	"context"
	"fmt"

	"github.com/penstock-gateway/penstock/engine/core"
)

func eventTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"events arrive in order, by channel or pattern": eventsArriveInOrder,
		"a slow subscriber is told of the gap":          slowSubscriberIsTold,
	}
}

func (s *suite) subscribe(topics core.Topics) core.Subscription {
	sub := must(s.Subscribe(s.ctx, topics))(s)
	s.t.Cleanup(func() { s.is(sub.Close(), nil) })
	return sub
}

func eventsArriveInOrder(s *suite) {
	s.is(s.Publish(s.ctx, "a", []byte("early")), nil)
	sub := s.subscribe(core.Topics{Channels: []string{"a", "b"}, Patterns: []string{"c:*"}})
	for i, channel := range []string{"a", "other", "c:1", "b"} {
		s.is(s.Publish(s.ctx, channel, fmt.Append(nil, i)), nil)
	}
	for _, want := range []string{"a  0", "c:1 c:* 2", "b  3"} {
		e := must(sub.Next(s.ctx))(s)
		equal(s, "the event", fmt.Sprintf("%s %s %s", e.Channel, e.Pattern, e.Payload), want)
	}
	cancelled, cancel := context.WithCancel(s.ctx)
	cancel()
	s.is(errOf(sub.Next(cancelled)), context.Canceled)
	s.is(sub.Close(), nil)
	s.is(errOf(sub.Next(s.ctx)), core.ErrUnavailable)
	s.is(errOf(s.Subscribe(s.ctx, core.Topics{})), core.ErrInvalid)
}

// A subscriber may or may not keep up with what is on its way, but it gets
// either every event or a marker, and every event after the marker.
func slowSubscriberIsTold(s *suite) {
	const sent = 10
	sub := s.subscribe(core.Topics{Channels: []string{"a"}})
	for range sent {
		s.is(s.Publish(s.ctx, "a", make([]byte, 4<<20)), nil)
	}
	for got := 0; got < sent && !must(sub.Next(s.ctx))(s).Missed; {
		got++
	}
	s.is(s.Publish(s.ctx, "a", []byte("last")), nil)
	for len(must(sub.Next(s.ctx))(s).Payload) != len("last") {
		continue
	}
}
