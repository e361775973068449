package penstock

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
)

const (
	// hotGap is the longest pause between two hits that makes a lease worth its renewals.
	hotGap = 100 * time.Millisecond

	// watchPause is how long the client goes without a lease after failing to get one.
	watchPause = time.Second
)

// A watcher renews the lease of a near cache for as long as there are hits. It
// does so by long polls on a connection of its own. Each answer names the keys
// that are recalled, and the next poll acknowledges them.
type watcher struct {
	near    *nearCache
	links   *links
	lastHit atomic.Pointer[time.Time]
	wanted  chan struct{}
	start   sync.Once
	life    context.Context
	end     context.CancelFunc
	ended   chan struct{}
}

func newWatcher(near *nearCache, links *links) *watcher {
	w := &watcher{near: near, links: links, wanted: make(chan struct{}, 1), ended: make(chan struct{})}
	w.life, w.end = context.WithCancel(context.Background())
	return w
}

// missed hears of a hit that took a round trip, and that a lease would have served.
func (w *watcher) missed() {
	now := time.Now()
	if last := w.lastHit.Swap(&now); last == nil || now.Sub(*last) > hotGap {
		return
	}
	w.start.Do(func() { go w.run() })
	select {
	case w.wanted <- struct{}{}:
	default:
	}
}

func (w *watcher) run() {
	defer close(w.ended)
	var c *conn
	for {
		select {
		case <-w.wanted:
		case <-w.life.Done():
			return
		}
		var err error
		if c == nil || c.life.Err() != nil {
			c, err = w.connect()
		}
		if err == nil {
			err = w.hold(c)
		}
		if err != nil {
			timing.Sleep(w.life, watchPause) // reads go to the server, and report what is wrong
		}
	}
}

func (w *watcher) connect() (*conn, error) {
	l, err := w.links.get(w.life)
	if err != nil {
		return nil, err
	}
	c, err := l.dial(w.life, nil)
	if err == nil {
		context.AfterFunc(c.life, w.near.suspend)
	}
	return c, err
}

// hold keeps a lease until the hits cease, and then gives it up.
func (w *watcher) hold(c *conn) error {
	for busy := time.Now(); time.Since(busy) < hotGap && w.life.Err() == nil; {
		asked, hits := time.Now(), w.near.hits.Swap(0)
		if hits > 0 {
			busy = asked
		}
		r, err := w.poll(c, hits)
		if err != nil {
			return err
		}
		f := r.fields()
		lease, recalled := grant{f.int(), after(asked, f.millis())}, next(&f, reply.array)
		if err := f.end(); err != nil {
			c.close()
			return err
		}
		w.near.renew(lease, recalled)
	}
	w.near.suspend()
	select {
	case <-w.wanted:
	default:
	}
	_, err := w.poll(c, w.near.hits.Swap(0), "RELEASE")
	return err
}

// poll closes c if it fails, since another would acknowledge what was never heard.
func (w *watcher) poll(c *conn, hits int64, options ...string) (reply, error) {
	ctx, cancel := context.WithTimeout(context.Background(), leastPingTimeout)
	defer cancel()
	r, err := c.start(append([]string{"FILLWATCH", strconv.FormatInt(hits, 10)}, options...)...).wait(ctx)
	if err != nil {
		c.close()
	}
	return r, err
}

// close gives the watcher a moment to report the last hits and release the lease.
func (w *watcher) close() {
	w.end()
	w.start.Do(func() { close(w.ended) })
	select {
	case <-w.ended:
	case <-time.After(hotGap):
	}
	w.near.suspend()
}
