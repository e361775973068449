package txtable

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

const (
	storeWait  = time.Second // the longest that a request waits for a store that it can do without
	publishGap = 20 * time.Millisecond
)

var errSilent = fmt.Errorf("%w: it is skipped until it answers again", core.ErrUnavailable)

// A Mirror keeps the Penstock store in step with the table, for whoever cannot read the table.
type Mirror struct {
	table   *Table
	store   core.Replays
	retries *retry.Group
	timeout time.Duration // of a call that no request waits for
	report  func(error)

	silent atomic.Bool // a call has timed out, and no probe has been answered since

	mu         sync.Mutex // guards the rest
	queue      []committed
	publishing bool     // publishQueue is running
	published  []string // the keys whose rows have yet to be marked
}

// Mirror returns the table's one mirror. The first call starts its background
// work, which ends when the store is closed.
func (t *Table) Mirror(store core.Replays, timeout time.Duration, report func(error)) (*Mirror, error) {
	m := &Mirror{table: t, store: store, retries: retry.Of(store), timeout: timeout, report: report}
	if t.mirror.CompareAndSwap(nil, m) {
		go m.maintain()
	}
	if m = t.mirror.Load(); reflect.ValueOf(store).Comparable() && m.store != store {
		return nil, &core.InvalidError{Field: "database", Reason: "is in use with another store; give each store or namespace a service name of its own"}
	}
	return m, nil
}

// Service returns the name under which the table's claims are made.
func (t *Table) Service() string { return t.service }

// Call makes a call to the store that a request waits for. While the store is
// silent it fails at once, so that only the first requests pay for the wait.
func (m *Mirror) Call(ctx context.Context, do func(context.Context) error) error {
	if m.silent.Load() {
		return errSilent
	}
	slow, err := m.call(ctx, do)
	if slow && m.silent.CompareAndSwap(false, true) {
		go m.awaitStore()
	}
	return err
}

// call also reports whether do failed slowly, which may be by a shorter timeout of the store's own.
func (m *Mirror) call(ctx context.Context, do func(context.Context) error) (slow bool, err error) {
	wait, began := min(m.timeout, storeWait), time.Now()
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	err = do(ctx)
	return problem.IsOutage(err) && time.Since(began) >= wait/4, err
}

// awaitStore keeps a probe under way until one is answered or fails at once,
// which costs requests nothing.
func (m *Mirror) awaitStore() {
	defer m.silent.Store(false)
	for slow := true; slow; {
		slow, _ = m.call(context.Background(), func(ctx context.Context) error {
			_, err := m.store.Begin(ctx, format.IdempotencyKey("", "", ""), core.Request{Fingerprint: format.NoFingerprint, Peek: true})
			return err
		})
	}
}

// Insist is [Mirror.Call], and goes on in the background if that fails.
func (m *Mirror) Insist(ctx context.Context, do func(context.Context) error) {
	if retry.Worthwhile(m.Call(ctx, do)) {
		m.retries.Go(ctx, retry.Task{Kind: retry.Withdrawal, For: 10 * time.Minute, Timeout: m.timeout, Call: do})
	}
}

// A committed row is on its way to the store. The token is that of the store's claim, or zero.
type committed struct {
	*Row
	token core.Token
}

// Publish gives the store a committed row, in the background. It tries once,
// since the table remembers what is left to do.
func (m *Mirror) Publish(row *Row, token core.Token) {
	if row.Key == "" || m.silent.Load() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.publishing = m.publishing || m.retries.Go(context.Background(), retry.Task{Kind: retry.Save, Call: m.publishQueue})
	if m.publishing {
		m.queue = append(m.queue, committed{row, token})
	}
}

// publishQueue sends the first row at once and the rest in batches, which share the store's syncs.
func (m *Mirror) publishQueue(context.Context) error {
	for {
		m.mu.Lock()
		batch := m.queue
		m.queue, m.publishing = nil, len(batch) > 0
		m.mu.Unlock()
		if len(batch) == 0 {
			return nil
		}
		_ = m.publishAll(batch) // catchUp tries again, and reports
		time.Sleep(publishGap)
	}
}

func (m *Mirror) publishAll(rows []committed) error {
	ctx, cancel := context.WithTimeout(context.Background(), m.timeout)
	defer cancel()
	errs := make([]error, len(rows))
	var calls sync.WaitGroup
	for i, row := range rows {
		calls.Go(func() { errs[i] = m.publish(ctx, row.Row, row.token) })
	}
	calls.Wait()
	return cmp.Or(errs...)
}

func (m *Mirror) publish(ctx context.Context, row *Row, token core.Token) error {
	if token == 0 {
		claim, err := m.store.Begin(ctx, row.Key, core.Request{
			Fingerprint: row.Fingerprint, Credential: row.Credential, Method: row.Method, Path: row.Path,
			Retention: min(max(row.Left, time.Millisecond), core.MaxRetention), ClaimID: rand.Text(), Database: m.table.service,
		})
		if retry.Worthwhile(err) {
			return err
		}
		token = claim.Token // zero if the store has a record already, or never can
	}
	var err error
	if token != 0 && row.Response == nil {
		err = m.store.Abandon(ctx, row.Key, token)
	} else if token != 0 {
		err = m.store.Complete(ctx, row.Key, token, row.Response)
	}
	if err != nil && !errors.Is(err, core.ErrInvalid) {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.published = append(m.published, row.Key)
	return nil
}
