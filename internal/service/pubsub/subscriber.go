package pubsub

import (
	"errors"
	"maps"
	"slices"
	"sync"
)

const (
	// MaxBacklog is how many bytes of messages may wait for one subscriber.
	MaxBacklog = 32 << 20

	// messageOverhead is charged for each message, so that empty ones count.
	messageOverhead = 64
)

// ErrOverflow means that a subscriber fell [MaxBacklog] behind and has missed
// messages. It gets no more.
var ErrOverflow = errors.New("subscriber fell too far behind")

// A Subscriber collects the messages of its subscriptions.
type Subscriber struct {
	broker *Broker
	notify func()
	names  [kinds]map[string]struct{} // guarded by broker.mu

	mu      sync.Mutex // guards the rest
	queue   []Message
	backlog int // stays above MaxBacklog once it gets there
	missed  bool
}

// NewSubscriber returns a subscriber of nothing yet. Publishers call notify when
// [Subscriber.Take] has news, so it must neither block nor call the broker.
func (b *Broker) NewSubscriber(notify func()) *Subscriber {
	s := &Subscriber{broker: b, notify: notify}
	for kind := range s.names {
		s.names[kind] = make(map[string]struct{})
	}
	return s
}

// Subscribe adds a subscription, and reports false if it was there already.
func (s *Subscriber) Subscribe(kind Kind, name string) bool {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	_, had := s.names[kind][name]
	topics := s.broker.topics[kind]
	if topics[name] == nil {
		topics[name] = make(map[*Subscriber]struct{})
	}
	topics[name][s] = struct{}{}
	s.names[kind][name] = struct{}{}
	return !had
}

// Unsubscribe ends a subscription, and reports whether there was one. What it
// has already queued stays.
func (s *Subscriber) Unsubscribe(kind Kind, name string) bool {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	_, had := s.names[kind][name]
	topics := s.broker.topics[kind]
	delete(topics[name], s)
	if len(topics[name]) == 0 {
		delete(topics, name)
	}
	delete(s.names[kind], name)
	return had
}

// Names returns the subscriptions of one kind, in order.
func (s *Subscriber) Names(kind Kind) []string {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	return slices.Sorted(maps.Keys(s.names[kind]))
}

// Count returns the number of subscriptions of one kind.
func (s *Subscriber) Count(kind Kind) int {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	return len(s.names[kind])
}

// Close ends every subscription.
func (s *Subscriber) Close() {
	for kind := range kinds {
		for _, name := range s.Names(kind) {
			s.Unsubscribe(kind, name)
		}
	}
}

// Take returns the waiting messages, oldest first, or [ErrOverflow] or [ErrMissed].
func (s *Subscriber) Take() ([]Message, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlog > MaxBacklog {
		return nil, ErrOverflow
	}
	if s.missed {
		return nil, ErrMissed
	}
	messages := s.queue
	s.queue, s.backlog = nil, 0
	return messages, nil
}

func (s *Subscriber) enqueue(m Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlog > MaxBacklog {
		return false
	}
	s.backlog += messageOverhead + len(m.Pattern) + len(m.Channel) + len(m.Payload)
	if s.backlog > MaxBacklog {
		s.queue = nil
		s.notify()
		return false
	}
	if s.queue = append(s.queue, m); len(s.queue) == 1 {
		s.notify()
	}
	return true
}
