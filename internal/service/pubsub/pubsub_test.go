package pubsub

import (
	"errors"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestDelivery(t *testing.T) {
	var hub Hub
	broker := hub.Namespace("shop")
	notified := 0
	s := broker.NewSubscriber(func() { notified++ })
	s.Subscribe(Channel, "orders")
	s.Subscribe(Pattern, "o*")
	s.Subscribe(Shard, "orders")

	payload := []byte("one")
	counts := []int{
		broker.Publish(Channel, "orders", payload),
		broker.Publish(Shard, "orders", payload),
		broker.Publish(Channel, "stock", payload),
		hub.Namespace("other").Publish(Channel, "orders", payload),
	}
	copy(payload, "two")
	if diff := testkit.Diff([]int{2, 1, 0, 0}, counts); diff != "" {
		t.Error("deliveries:", diff)
	}
	got, err := s.Take()
	want := []Message{
		{Kind: Channel, Channel: "orders", Payload: []byte("one")},
		{Kind: Pattern, Pattern: "o*", Channel: "orders", Payload: []byte("one")},
		{Kind: Shard, Channel: "orders", Payload: []byte("one")},
	}
	if diff := testkit.Diff(want, got); diff != "" || err != nil || notified != 1 {
		t.Errorf("error %v after %d notices: %s", err, notified, diff)
	}

	s.Close()
	if n := broker.Publish(Channel, "orders", nil); n != 0 || len(broker.Names(Channel)) != 0 {
		t.Errorf("after Close: %d deliveries, channels %q", n, broker.Names(Channel))
	}
}

func TestSubscriberThatFallsBehindIsCutOff(t *testing.T) {
	broker := new(Hub).Namespace("shop")
	slow, fast := broker.NewSubscriber(func() {}), broker.NewSubscriber(func() {})
	slow.Subscribe(Channel, "c")
	fast.Subscribe(Channel, "c")

	payload := make([]byte, MaxBacklog/4)
	for i, want := range []int{2, 2, 2, 1, 1} {
		if got := broker.Publish(Channel, "c", payload); got != want {
			t.Errorf("message %d reached %d, want %d", i, got, want)
		}
		if got, err := fast.Take(); len(got) != 1 || err != nil {
			t.Fatalf("the subscriber that keeps up got %d messages, %v", len(got), err)
		}
	}
	if _, err := slow.Take(); !errors.Is(err, ErrOverflow) {
		t.Errorf("Take = %v, want ErrOverflow", err)
	}
}
