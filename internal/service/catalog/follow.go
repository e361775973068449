package catalog

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// On a shared back end each change is also added to a short list. A node that
// finds its last change there reads only the entries named after it, and a node
// may make a change only while its last is the list's.
const (
	changesKey   = "penstock:catalog-changes"
	keptChanges  = 128
	changesTopic = "catalog"
	pollInterval = time.Second // in case a broadcast is lost
)

var errBehind = errors.New("another node changed the catalog first")

// A change has a random mark and not a number, which a failover could give out twice.
type change struct {
	mark int64
	id   string
}

type changes []change

func loadChanges(tx backend.Tx) (all changes, err error) {
	in := codec.NewReader(tx.Get([]byte(changesKey)).Data)
	for in.More() {
		all = append(all, change{in.Int(), string(in.Bytes())})
	}
	return all, in.Err()
}

func (all changes) last() int64 {
	if len(all) == 0 {
		return 0
	}
	return all[len(all)-1].mark
}

// appendChange adds a change of id to the list, whose last must be after, and
// returns its mark.
func appendChange(tx backend.Tx, after int64, id string) (int64, error) {
	all, err := loadChanges(tx)
	if err != nil {
		return 0, err
	}
	if all.last() != after {
		return 0, errBehind
	}
	all = append(all[max(len(all)+1-keptChanges, 0):], change{rand.Int64() | 1, id})
	var data []byte
	for _, c := range all {
		data = codec.AppendBytes(codec.AppendInt(data, c.mark), c.id)
	}
	tx.Put([]byte(changesKey), backend.Value{Kind: backend.String, Data: data}, backend.Synced)
	return all.last(), nil
}

func (c *Catalog) readChanges(ctx context.Context) (all changes, err error) {
	if !c.shared {
		return nil, nil
	}
	err = backend.Run(ctx, c.system, database, [][]byte{[]byte(changesKey)}, backend.OpFunc(func(tx backend.Tx) (err error) {
		all, err = loadChanges(tx)
		return err
	}))
	return all, err
}

// edit runs a change under the lock, on the latest entries of all nodes.
func (c *Catalog) edit(ctx context.Context, change func() error) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	for {
		if err := c.catchUp(ctx); err != nil {
			return err
		}
		if err := change(); !errors.Is(err, errBehind) {
			return err
		}
	}
}

// catchUp takes in what other nodes have changed. The caller holds c.changing.
func (c *Catalog) catchUp(ctx context.Context) error {
	all, err := c.readChanges(ctx)
	if err != nil || all.last() == c.lastChange {
		return err
	}
	known := slices.IndexFunc(all, func(other change) bool { return other.mark == c.lastChange })
	if known < 0 || c.reread(ctx, all[known+1:]) != nil {
		api, err := c.readAll(ctx)
		if err == nil {
			err = c.replace(layers{config: c.layers.config, api: api})
		}
		if err != nil {
			return err
		}
	}
	c.lastChange = all.last()
	return nil
}

// reread takes in the entries that the changes name, all or none.
func (c *Catalog) reread(ctx context.Context, news changes) error {
	var keys [][]byte
	for _, change := range news {
		keys = append(keys, []byte(keyPrefix+change.id))
	}
	docs := map[string]string{}
	err := backend.Run(ctx, c.system, database, keys, backend.OpFunc(func(tx backend.Tx) error {
		for i, key := range keys {
			docs[news[i].id] = string(tx.Get(key).Data)
		}
		return nil
	}))
	if err != nil {
		return err
	}
	view := c.View()
	for id := range docs {
		if view, err = view.with(id, c.layers.effective(id, docs[id])); err != nil {
			return err
		}
	}
	for id, doc := range docs {
		c.set(id, doc)
	}
	c.publish(view)
	return nil
}

// Follow keeps the catalog in step with that of the other nodes of shared, until
// it is closed. Call it once, before any change.
func (c *Catalog) Follow(shared backend.Shared, logger *slog.Logger) {
	ctx, stop := context.WithCancel(context.Background())
	news, done := make(chan struct{}, 1), make(chan struct{})
	notify := func() {
		select {
		case news <- struct{}{}:
		default:
		}
	}
	shared.Listen(changesTopic, func([]byte) { notify() }, notify)
	c.announce = func(ctx context.Context) { _ = shared.Broadcast(ctx, changesTopic, nil) } // they also poll
	c.unfollow = func() {
		stop()
		<-done
	}
	go func() {
		defer close(done)
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		for failing := false; ; {
			select {
			case <-news:
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
			err := c.edit(ctx, func() error { return nil })
			if err != nil && !failing && ctx.Err() == nil {
				logger.Warn("the catalog may be behind that of other nodes", "error", err)
			}
			failing = err != nil
		}
	}()
}
