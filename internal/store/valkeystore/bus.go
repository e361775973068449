package valkeystore

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// A bus is the node's one subscription. On one channel the script names watched
// cells that it wrote, and on the other nodes broadcast "sender topic payload".
type bus struct {
	store                    *Store
	wakeChannel, nodeChannel string
	sender                   string
	server                   atomic.Pointer[server] // that it last subscribed on
	tries                    int
	listeners                sync.Map // of listener, by topic
}

type listener struct {
	receive func(payload []byte)
	missed  func()
}

func (b *bus) init(s *Store) {
	// Channels belong to no database, so their names have to.
	base := fmt.Sprintf("%s:%d:", s.prefix, s.client.SelectDB)
	b.store, b.wakeChannel, b.nodeChannel, b.sender = s, base+"wake", base+"nodes", rand.Text()
}

// Listen implements [backend.Shared].
func (s *Store) Listen(topic string, receive func(payload []byte), missed func()) {
	s.bus.listeners.Store(topic, listener{receive, missed})
}

// Broadcast implements [backend.Shared].
func (s *Store) Broadcast(ctx context.Context, topic string, payload []byte) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	srv := s.bus.server.Load()
	if !s.topology.cluster {
		srv = s.topology.primaryOf(0)
	}
	return unavailable(srv.do(ctx, "PUBLISH", s.bus.nodeChannel, s.bus.sender+" "+topic+" "+string(payload)).Error())
}

// A subscription is a connection that listens until lost is ready.
type subscription struct {
	lost  <-chan error
	close func()
}

// subscribe tries each primary in turn. In a cluster any hears all messages.
func (b *bus) subscribe(ctx context.Context) (sub subscription, err error) {
	primaries := b.store.topology.primaries()
	for range primaries {
		b.tries++
		if sub, err = b.subscribeOn(ctx, primaries[b.tries%len(primaries)]); err == nil {
			break
		}
	}
	return sub, err
}

func (b *bus) subscribeOn(ctx context.Context, srv *server) (subscription, error) {
	client, err := srv.connect()
	if err != nil {
		return subscription{}, err
	}
	conn, _ := client.Dedicate() // closing it releases it
	lost := conn.SetPubSubHooks(valkey.PubSubHooks{OnMessage: b.receive})
	if err := conn.Do(ctx, conn.B().Subscribe().Channel(b.wakeChannel, b.nodeChannel).Build()).Error(); err != nil {
		conn.Close()
		return subscription{}, err
	}
	b.server.Store(srv)
	return subscription{lost, conn.Close}, nil
}

func (b *bus) keepSubscribed(sub subscription) {
	s := b.store
	for {
		select {
		case <-sub.lost:
		case <-s.ctx.Done():
		}
		sub.close()
		signal(s.nudged)
		for subscribed := false; !subscribed; {
			if !timing.Sleep(s.ctx, 50*time.Millisecond) {
				return
			}
			ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
			next, err := b.subscribe(ctx)
			cancel()
			sub, subscribed = next, err == nil
		}
		for _, l := range b.listeners.Range {
			l.(listener).missed()
		}
	}
}

func (b *bus) receive(m valkey.PubSubMessage) {
	if m.Channel == b.wakeChannel {
		b.store.scheduler.post(eventFunc(func(s *scheduler) { s.stir(m.Message) }))
		return
	}
	sender, rest, _ := strings.Cut(m.Message, " ")
	topic, payload, _ := strings.Cut(rest, " ")
	if l, ok := b.listeners.Load(topic); ok && sender != b.sender {
		l.(listener).receive([]byte(payload))
	}
}
