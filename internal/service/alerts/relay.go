package alerts

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/queue"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	retryDelay = time.Second

	// Between searches, the relay rests this long, and this many times what the last one took.
	searchInterval = time.Minute
	searchRest     = 50
)

// A Relay moves alerts from their outboxes to [core.AlertQueue]. It is told of
// those that this process fills, and searches for those that a crash left behind.
type Relay struct {
	backend backend.Backend
	queues  queue.Store
	catalog *catalog.Catalog
	logger  *slog.Logger

	stop         context.CancelFunc
	running      sync.WaitGroup
	wake, search chan struct{}

	mu     sync.Mutex // guards the maps
	due    map[address]bool
	spaces map[string]bool // that have had an alert
}

type address struct{ namespace, key string }

// Start returns a relay that runs until it is closed.
func Start(b backend.Backend, q queue.Store, c *catalog.Catalog, logger *slog.Logger) *Relay {
	ctx, stop := context.WithCancel(context.Background())
	r := &Relay{
		backend: b, queues: q, catalog: c, logger: logger, stop: stop,
		wake: make(chan struct{}, 1), search: make(chan struct{}, 1), due: map[address]bool{}, spaces: map[string]bool{},
	}
	r.running.Go(func() { r.keepMoving(ctx) })
	r.running.Go(func() { r.keepSearching(ctx) })
	return r
}

// Close stops the relay. What it has not moved stays in the store.
func (r *Relay) Close() {
	r.stop()
	r.running.Wait()
}

// Note says that an outbox is being filled. An operation may call it, since the
// relay's own read of the key comes after that operation.
func (r *Relay) Note(namespace string, key []byte) {
	r.mu.Lock()
	r.due[address{namespace, string(key)}], r.spaces[namespace] = true, true
	r.mu.Unlock()
	signal(r.wake)
}

// Search has the relay look for alerts now, as when the policies have just been loaded.
func (r *Relay) Search() { signal(r.search) }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Namespaces returns those that may have alerts.
func (r *Relay) Namespaces() []string {
	names := slices.Concat([]string{backend.DefaultNamespace}, r.catalog.View().Namespaces(), r.backend.Names())
	r.mu.Lock()
	names = slices.AppendSeq(names, maps.Keys(r.spaces))
	r.mu.Unlock()
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == backend.SystemNamespace })
}

func (r *Relay) keepMoving(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		r.mu.Lock()
		due := r.due
		r.due = map[address]bool{}
		r.mu.Unlock()

		var failure error
		for at := range due {
			if err := r.move(ctx, r.backend.Namespace(at.namespace), []byte(at.key)); err != nil {
				failure = err
				r.Note(at.namespace, []byte(at.key))
			}
		}
		if failure != nil && ctx.Err() == nil {
			r.logger.Warn("could not queue an alert; trying again", "error", failure)
			timing.Sleep(ctx, retryDelay)
		}
	}
}

// move may be repeated, and may run on several nodes at once: the queue knows an alert by its ID.
func (r *Relay) move(ctx context.Context, space backend.Namespace, key []byte) error {
	var seen []Pending
	err := backend.Run(ctx, space, 0, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
		o, _ := Load(tx, key) // whatever else the key holds has no alerts
		seen = o.Pending
		return nil
	}))
	if err != nil || len(seen) == 0 {
		return err
	}
	for _, p := range seen {
		if _, err := r.queues.Enqueue(ctx, queue.Caller{Space: space}, core.AlertQueue, core.NewJob{Payload: []byte(p.JSON), Key: p.ID}); err != nil {
			return err
		}
	}
	return backend.Run(ctx, space, 0, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
		o, err := Load(tx, key)
		if err != nil || len(o.Pending) == 0 {
			return err
		}
		if err := tx.Admit(key, backend.None, backend.Lazy); err != nil {
			return err
		}
		o.Pending = slices.DeleteFunc(o.Pending, func(p Pending) bool { return slices.Contains(seen, p) })
		o.Store(tx, key, backend.Lazy)
		return nil
	}))
}

// keepSearching needs one search of a store that is this process's own. In a shared
// one, another node may die at any time.
func (r *Relay) keepSearching(ctx context.Context) {
	for {
		began := time.Now()
		if r.hasThresholds() && r.searchAll(ctx) == nil && r.backend.Stats().Local {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-r.search:
		case <-time.After(max(searchInterval, searchRest*time.Since(began))):
		}
	}
}

func (r *Relay) hasThresholds() bool {
	view := r.catalog.View()
	return slices.ContainsFunc(view.PolicyNames(), func(name string) bool {
		return slices.ContainsFunc(view.Policy(name).Limits, func(l core.Limit) bool { return l.NotifyAt != "" })
	})
}

func (r *Relay) searchAll(ctx context.Context) error {
	for _, name := range r.Namespaces() {
		err := r.backend.Namespace(name).Each(ctx, 0, func(key []byte, v backend.Value) bool {
			if v.Expires == 0 && bytes.HasPrefix(key, []byte(KeyPrefix)) {
				r.Note(name, key)
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}
