package pubsub

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const topic = "events"

// ErrMissed means that the node lost touch with the others for a while, so a
// subscriber may have missed messages. It gets no more.
var ErrMissed = errors.New("messages from other nodes may have been lost")

// Share joins the hub to those of the other nodes of shared. Call it before any
// other method.
func (h *Hub) Share(shared backend.Shared) {
	h.shared = shared
	shared.Listen(topic, h.receive, h.cutOff)
}

// Send is [Broker.Publish] on every node. It counts the deliveries on this one.
func (b *Broker) Send(ctx context.Context, kind Kind, channel string, payload []byte) (int, error) {
	if b.shared != nil {
		message := codec.AppendBytes(codec.AppendBytes([]byte{byte(kind)}, b.namespace), channel)
		if err := b.shared.Broadcast(ctx, topic, append(message, payload...)); err != nil {
			return 0, err
		}
	}
	return b.Publish(kind, channel, payload), nil
}

func (h *Hub) receive(message []byte) {
	in := codec.NewReader(message)
	kind, namespace, channel := Kind(in.Byte()), in.Bytes(), in.Bytes()
	h.mu.Lock()
	b := h.brokers[string(namespace)]
	h.mu.Unlock()
	if b != nil && in.Err() == nil && kind < kinds {
		b.Publish(kind, string(channel), in.Rest())
	}
}

// cutOff ends every subscriber, which is how clients learn of a gap.
func (h *Hub) cutOff() {
	h.mu.Lock()
	brokers := slices.Collect(maps.Values(h.brokers))
	h.mu.Unlock()
	for _, b := range brokers {
		b.mu.Lock()
		for _, names := range b.topics {
			for _, subscribers := range names {
				for s := range subscribers {
					s.miss()
				}
			}
		}
		b.mu.Unlock()
	}
}

func (s *Subscriber) miss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.missed = true
	s.notify()
}
