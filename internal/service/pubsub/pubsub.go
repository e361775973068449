// Package pubsub passes messages from publishers to whoever is subscribed at
// that moment, within one namespace. Nothing is stored.
//
// A publisher never waits for a subscriber. Each subscriber has a bounded
// queue, and one that lets it overflow is cut off.
package pubsub

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/penstock-gateway/penstock/internal/base/glob"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Kind is a way to subscribe.
type Kind uint8

// The kinds of subscription.
const (
	Channel Kind = iota // one channel
	Pattern             // every channel that matches a glob
	Shard               // one channel of a separate set, which patterns do not see
	kinds
)

// A Message is one delivery. Subscribers share its payload and may not change it.
type Message struct {
	Kind    Kind   // of the subscription that it came through
	Pattern string // set for the kind Pattern
	Channel string
	Payload []byte
}

// A Hub holds the broker of each namespace. The zero value is ready for use.
type Hub struct {
	shared backend.Shared // nil on one machine

	mu      sync.Mutex
	brokers map[string]*Broker
}

// Namespace returns the broker of a namespace.
func (h *Hub) Namespace(name string) *Broker {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.brokers[name] == nil {
		if h.brokers == nil {
			h.brokers = make(map[string]*Broker)
		}
		h.brokers[name] = newBroker()
		h.brokers[name].shared, h.brokers[name].namespace = h.shared, name
	}
	return h.brokers[name]
}

// A Broker connects the publishers and subscribers of one namespace.
type Broker struct {
	shared    backend.Shared
	namespace string

	// mu guards topics, and the names of every subscriber. Publishers hold it
	// too, so that all subscribers see messages in the same order.
	mu     sync.Mutex
	topics [kinds]map[string]map[*Subscriber]struct{}
}

func newBroker() *Broker {
	b := new(Broker)
	for kind := range b.topics {
		b.topics[kind] = make(map[string]map[*Subscriber]struct{})
	}
	return b
}

// Publish sends a copy of payload to a channel of the kind Channel or Shard, on
// this node only, and returns the number of deliveries.
func (b *Broker) Publish(kind Kind, channel string, payload []byte) int {
	message := Message{Kind: kind, Channel: channel, Payload: bytes.Clone(payload)}
	b.mu.Lock()
	defer b.mu.Unlock()
	n := deliver(b.topics[kind][channel], message)
	if kind != Channel {
		return n
	}
	for pattern, subscribers := range b.topics[Pattern] {
		if glob.Match(pattern, channel) {
			message.Kind, message.Pattern = Pattern, pattern
			n += deliver(subscribers, message)
		}
	}
	return n
}

func deliver(subscribers map[*Subscriber]struct{}, message Message) (n int) {
	for s := range subscribers {
		if s.enqueue(message) {
			n++
		}
	}
	return n
}

// Names returns the channels or patterns that have a subscriber, in order.
func (b *Broker) Names(kind Kind) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.topics[kind]))
}

// Subscribers returns how many are subscribed to a channel or pattern.
func (b *Broker) Subscribers(kind Kind, name string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.topics[kind][name])
}
