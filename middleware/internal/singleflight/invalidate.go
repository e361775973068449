package singleflight

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

const (
	maxBacklog  = 16 << 20 // bytes
	tagOverhead = 64
)

var errInvalidationLost = errors.New("penstock: gave up an invalidation; the entry is served until it expires")

// A backlog holds the tags whose invalidation the store has yet to confirm. One
// task retries them all, so a busy page costs one entry however often it is written.
type backlog struct {
	retries *retry.Group // which stands for the store

	mu       sync.Mutex
	size     int
	failures map[string]int // how often each tag was added
	retrying bool
}

// behind has each backlog of this process that is being retried, since a page is
// seldom read through the route that writes it.
var behind struct {
	count    atomic.Int64
	backlogs sync.Map
}

// Invalidate removes what has the tags from the store, even if the caller is
// gone. If that fails, it is tried again in the background.
func (g *Group) Invalidate(ctx context.Context, tags []string) {
	err := g.write(ctx, tags[0], func(ctx context.Context) error { return g.store.Invalidate(ctx, nil, tags) })
	if !retry.Worthwhile(err) {
		return
	}
	owed := slices.Clone(tags)
	for _, tag := range tags {
		owed = append(owed, format.QueryTags(tag)...) // as the store would have
	}
	start, fits := g.backlog.add(owed)
	if !fits {
		g.opts.Report(ctx, tags[0], errInvalidationLost)
	}
	if start {
		g.catchUp()
	}
}

// catchUp starts the task that works the backlog off.
func (g *Group) catchUp() {
	ctx := context.Background()
	done := func(err error) {
		if err != nil {
			g.opts.Report(ctx, "", errors.Join(errInvalidationLost, err))
			g.backlog.remove(g.backlog.snapshot())
		}
		if g.backlog.goOn() {
			g.catchUp()
		}
	}
	if !g.backlog.retries.Go(ctx, retry.Task{Kind: retry.Invalidation, For: retry.InvalidationTime, Timeout: g.opts.Timeout, Call: g.sendBacklog, Done: done}) {
		done(core.ErrUnavailable)
	}
}

func (g *Group) sendBacklog(ctx context.Context) error {
	owed := g.backlog.snapshot()
	for tags := range slices.Chunk(slices.Collect(maps.Keys(owed)), core.MaxTags) {
		if err := g.store.Invalidate(ctx, nil, tags); err != nil {
			return err
		}
		sent := make(map[string]int, len(tags))
		for _, tag := range tags {
			sent[tag] = owed[tag]
		}
		g.backlog.remove(sent)
	}
	return nil
}

// Owes reports whether this process has yet to get the store to invalidate one of
// the tags, whose entries are therefore outdated. It seldom needs to ask for them.
func (g *Group) Owes(tags func() []string) bool {
	if behind.count.Load() == 0 {
		return false
	}
	wanted := tags()
	for key := range behind.backlogs.Range {
		if b := key.(*backlog); b.retries == g.backlog.retries && b.has(wanted) {
			return true
		}
	}
	return false
}

func (b *backlog) has(tags []string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(tags, func(tag string) bool { return b.failures[tag] > 0 })
}

// add reports whether the caller has to start the task, and whether there was
// room for all the tags.
func (b *backlog) add(tags []string) (start, fits bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if start = !b.retrying; start {
		b.retrying, b.failures = true, make(map[string]int)
		behind.backlogs.Store(b, nil)
		behind.count.Add(1)
	}
	for _, tag := range tags {
		if b.failures[tag] == 0 {
			if b.size >= maxBacklog {
				return start, false
			}
			b.size += len(tag) + tagOverhead
		}
		b.failures[tag]++
	}
	return start, true
}

func (b *backlog) snapshot() map[string]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.failures)
}

// remove drops the tags of a snapshot, but for those that were added again since:
// the page may have been filled between the retry and that later write.
func (b *backlog) remove(snapshot map[string]int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for tag, failures := range snapshot {
		if b.failures[tag] == failures {
			delete(b.failures, tag)
			b.size -= len(tag) + tagOverhead
		}
	}
}

// goOn reports whether anything is left, and if not lets the next add start a task.
func (b *backlog) goOn() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.retrying = len(b.failures) > 0; !b.retrying {
		behind.backlogs.Delete(b)
		behind.count.Add(-1)
	}
	return b.retrying
}
