package embedded

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// A mover decides when records go to the archive and leave it, and holds writers
// back when they are faster than the disk.
type mover struct {
	begun, done atomic.Uint64 // the numbers of batches

	turn    chan struct{} // holds a value while the archive is being changed
	pending *move         // that has failed; guarded by turn
	kick    chan struct{}
	ended   atomic.Pointer[chan struct{}] // closed when a move ends
	stuck   atomic.Bool                   // the last move failed
	flushed atomic.Bool                   // there may be flushed records to remove

	// backlog is the records that a start found in memory. Writers do not wait for
	// all of them, but get half of what moves until they are gone.
	backlog atomic.Int64
	fresh   share.Ledger // what each owner has added while a move was due

	expiredAt  int64
	complaints rate.Sometimes
}

const (
	// Bounds on the bytes of completed records at which a move is due. Between
	// them it is an eighth of the memory that is free.
	minRecent = 64 << 10
	maxRecent = 32 << 20

	// maxVoids is how many void keys make a move due.
	maxVoids = 256

	// expireEvery, in milliseconds, lets expired records gather.
	expireEvery = 5000
)

func (k *Keyspace) openArchive(opts Options) (err error) {
	m := &k.mover
	k.archive, err = archive.Open(opts.Dir, archive.Options{
		Logger: k.logger, Memory: opts.MaxMemory / 8, Ledger: &k.room.onDisk, Least: m.done.Load(), Most: m.begun.Load(),
	})
	if err != nil {
		return err
	}
	for _, name := range k.archive.Namespaces() {
		k.Space(name)
	}
	m.turn, m.kick, m.complaints.Interval = make(chan struct{}, 1), make(chan struct{}, 1), time.Minute
	m.ended.Store(new(make(chan struct{})))
	k.room.diskRecords.Store(k.archive.Bytes())
	m.backlog.Store(max(k.usage.bytes[recentBytes].Load()-k.usage.moveAt(), 0))
	if err = k.settleMove(); err != nil {
		_ = k.archive.Close() // the first error says more
	}
	return err
}

// moveAt returns the bytes of completed records at which a move is due.
func (m *meter) moveAt() int64 {
	limit := m.limit.Load()
	if limit == 0 {
		return maxRecent
	}
	return min(max((limit-m.kept())/8, limit/64, minRecent), maxRecent)
}

// behind returns how many moves are due, leaving aside so many bytes.
func (m *meter) behind(aside int64) int64 {
	recent := m.bytes[recentBytes].Load() - aside
	if recent < minRecent {
		return 0
	}
	return recent / m.moveAt()
}

func (n *Namespace) behind(aside int64) int64 {
	return max(n.usage.behind(aside), n.keyspace.usage.behind(aside))
}

// Writers wait when so many moves are due: first those who add much, then all.
const (
	greedyWait = 2
	allWait    = 3
)

// noteCompleted follows the write of a completed record.
func (tx *Tx) noteCompleted(key, data []byte) {
	if m := &tx.space.keyspace.mover; tx.space.behind(0) > 0 {
		tx.completedBy = share.AccountsOf(key, data).Owner
		m.fresh.Add(share.Accounts{Owner: tx.completedBy}, int64(len(data)))
		m.wake()
	}
}

func (m *mover) wake() {
	select {
	case m.kick <- struct{}{}:
	default:
	}
}

// awaitDisk holds a writer of completed records back. It needs no lock to be held.
func (n *Namespace) awaitDisk(owner share.Account) {
	k, m := n.keyspace, &n.keyspace.mover
	for {
		ended, behind := *m.ended.Load(), n.behind(m.backlog.Load())
		modest := m.fresh.Held(owner) < k.usage.moveAt()/32
		if behind < greedyWait || behind < allWait && modest || m.stuck.Load() {
			return
		}
		select {
		case <-ended:
		case <-k.closing.Done():
			return
		}
	}
}

var errStuck = fmt.Errorf("%w: memory is full of idempotency records that cannot be moved to disk", backend.ErrNoRoom)

// admitRecent refuses a new record while the disk takes none and memory has no room for more.
func (tx *Tx) admitRecent(key []byte) error {
	n := tx.space
	if n.keyspace.mover.stuck.Load() && n.behind(0) >= allWait && tx.Get(key).Kind == backend.None {
		return errStuck
	}
	return nil
}

func (k *Keyspace) takeTurn(ctx context.Context) error {
	select {
	case k.mover.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if k.closed.Load() {
		<-k.mover.turn
		return errClosed
	}
	return nil
}

func (k *Keyspace) endTurn() {
	k.archive.Tend()
	k.room.diskRecords.Store(k.archive.Bytes())
	<-k.mover.turn
}

func (k *Keyspace) endMove(err error) {
	m := &k.mover
	m.stuck.Store(m.pending != nil && err != nil)
	for i := range m.fresh {
		m.fresh[i].Store(0)
	}
	close(*m.ended.Swap(new(make(chan struct{}))))
	k.endTurn()
}

// tendArchive moves records and removes them until the keyspace closes.
func (k *Keyspace) tendArchive() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		kick := k.mover.kick
		if k.moveIfDue() {
			k.mover.wake() // more may be due
		} else if k.mover.stuck.Load() {
			kick = nil
		}
		select {
		case <-kick:
		case <-ticker.C:
			k.expireArchived()
		case <-k.closing.Done():
			return
		}
	}
}

// moveIfDue reports whether it has made a move.
func (k *Keyspace) moveIfDue() bool {
	var due *Namespace
	wanted := k.usage.behind(0) > 0 || k.mover.stuck.Load()
	for _, n := range k.spaces() {
		if n.usage.behind(0) > 0 || n.voids.Load() >= maxVoids {
			due = n
			break
		}
		if wanted && (due == nil || n.usage.bytes[recentBytes].Load() > due.usage.bytes[recentBytes].Load()) {
			due = n
		}
	}
	if due == nil {
		return false
	}
	err := k.move(k.closing, due)
	k.complain("could not move records to disk; memory and the log still hold them", err)
	return err == nil
}

func (k *Keyspace) complain(message string, err error) {
	if err != nil && !k.closed.Load() {
		k.mover.complaints.Do(func() { k.logger.Error(message, "error", err) })
	}
}

// syncFlushes waits until every flush that has raised a floor is durable.
func (k *Keyspace) syncFlushes() error {
	for _, n := range k.spaces() {
		n.lock(1) // a flush holds every shard until it is in the journal
		n.unlock(1)
	}
	return k.journal.Sync(k.closing, k.journal.Appended())
}

// expireArchived gives back the disk of records that have expired or were flushed.
func (k *Keyspace) expireArchived() {
	m, now := &k.mover, k.clock.now()
	if k.takeTurn(k.closing) != nil {
		return
	}
	k.endTurn()
	if k.archive.Bytes() == 0 || !m.flushed.Swap(false) && now < m.expiredAt+expireEvery {
		return
	}
	m.expiredAt = now
	floors := k.floors()
	runs := k.archive.Due(now, floors)
	if len(runs) == 0 || k.syncFlushes() != nil {
		return
	}
	for _, run := range runs {
		if k.takeTurn(k.closing) != nil {
			return
		}
		expired, err := k.archive.Expire(run, now, floors)
		k.endTurn()
		k.expired.Add(expired)
		k.complain("could not remove expired records from disk", err)
		k.moveIfDue()
	}
}
