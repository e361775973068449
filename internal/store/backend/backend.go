// Package backend is the contract between Penstock's rules and the place where
// their state lives. A back end offers one thing, an atomic update over
// declared keys; this package adds the byte form of each kind of state.
//
// Times are Unix milliseconds and durations are milliseconds throughout.
package backend

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/store/lend"
)

// Namespaces with a fixed meaning. No user can name one that starts with "$".
const (
	DefaultNamespace = "default"
	SystemNamespace  = "$system" // the catalog
)

// Databases is how many numbered databases a namespace has.
const Databases = 16

// A Backend stores state. Each answers every method, so that callers need not
// know which one they have.
type Backend interface {
	// Namespace returns a private set of keys, creating it if need be.
	Namespace(name string) Namespace

	// Health returns why durable writes would fail now, or nil.
	Health() error

	// Lost returns an error while this node cannot reach a store that other nodes
	// may still reach.
	Lost() error

	// Stats returns the current figures. It takes no lock, so an operation may ask.
	Stats() Stats

	// Names returns the namespaces whose keys are in this process.
	Names() []string

	// SetCaps limits the memory that the named namespaces take in this process.
	SetCaps(bytes map[string]int64)

	// Backup writes all keys to w, or returns [ErrNoBackup].
	Backup(ctx context.Context, w io.Writer) error

	// UnknownOutcomes counts the idempotency records of all namespaces that are
	// held until someone settles them. It reads only records without a result.
	UnknownOutcomes(ctx context.Context) (int64, error)

	// Close makes everything durable and ends parked waits.
	Close() error
}

// ErrNoBackup means that the keys are in another store, which has its own backups.
var ErrNoBackup = errors.New("the data is kept in another store")

// Stats are figures about a back end in this process.
type Stats struct {
	Parked int64 // operations that are waiting

	// Pools is the room that the store has, and what it has refused.
	Pools []stats.Pool

	// Local says that the keys are in this process. If not, the rest is zero.
	Local     bool
	Keys      int64 // with those that have expired and await the sweeper
	Archived  int64 // those of them that are completed records on disk
	Memory    int64 // that keys and values take, in bytes
	MaxMemory int64
	Expired   int64 // keys swept since the start
	Evicted   int64
	Disk      int64 // bytes of the log, the snapshot and the records on disk
	Durable   bool  // there is a data directory
	Relaxed   bool
}

// A Namespace is a private set of keys.
type Namespace interface {
	RecordIndex

	// Update runs op atomically over keys, which are all that it may read or
	// write. It returns op's error, or its own. The outcome, an error too, may
	// not be shown to anyone before Sync has returned for the receipt.
	//
	// A back end may run op more than once and keep only the last run. There is
	// no rollback, so op checks everything before its first write.
	Update(ctx context.Context, db int, keys [][]byte, op Op) (Receipt, error)

	// Sync waits until everything up to pos is durable.
	Sync(ctx context.Context, pos Position) error

	// Each visits every key that lives throughout the call, some perhaps twice,
	// until visit returns false. Visit must not call the back end, and what it
	// is handed is valid only until it returns. It may leave out completed
	// idempotency records, which a [RecordIndex] finds.
	Each(ctx context.Context, db int, visit func(key []byte, v Value) bool) error

	// DueQuestions returns up to most keys of idempotency records about which the
	// resolver seems due to be asked. It reads only records without a result.
	DueQuestions(ctx context.Context, db int, resolver string, most int) ([][]byte, error)
}

// An Op is one atomic operation. Hot paths reuse a struct; others use [OpFunc].
type Op interface {
	Run(tx Tx) error
}

// OpFunc adapts a function to [Op].
type OpFunc func(tx Tx) error

// Run calls f.
func (f OpFunc) Run(tx Tx) error { return f(tx) }

// A Position is a point in the order of writes. Later ones are greater, and
// zero needs no wait.
type Position uint64

// A Receipt says what must happen before an update's outcome is final.
type Receipt struct {
	// Position covers the durable writes that the operation made or saw.
	Position Position

	// Recalls are for the clients' copies that the outcome contradicts. It may not
	// be shown to anyone before they have ended.
	Recalls lend.Recalls

	// Parked is set if the operation asked to wait. The caller drops the
	// outcome, calls Wait once and runs the operation again.
	Parked Waiter
}

// A Waiter is a parked operation.
type Waiter interface {
	// Wait returns nil when the operation is worth running again, or else the
	// error of ctx or of a back end that has closed.
	Wait(ctx context.Context) error
}

// Tx is what an operation sees. It and the bytes it returns are valid only
// until the operation returns, and a key's bytes only until that key is written.
type Tx interface {
	// Now is the back end's time, fixed for the operation. It never runs
	// backwards and does not follow jumps of the wall clock.
	Now() int64

	// Wall is the wall clock, for calendars and for times that users give.
	Wall() int64

	// Token returns a token greater than every one before.
	Token() core.Token

	// Get returns the value of key, of kind None if it has none.
	Get(key []byte) Value

	// Admit reports whether there is disk and memory for a write of this kind
	// to key; None stands for a write that adds nothing. An operation asks for
	// all its writes before it makes the first.
	Admit(key []byte, kind Kind, d Durability) error

	// AdmitRecord is Admit for an idempotency record, whose owner and size count.
	// A refusal for lack of room wraps [ErrNoRoom].
	AdmitRecord(key, data []byte, d Durability) error

	// Crowded reports whether the room for a new counter under key is kept for
	// those of a better standing.
	Crowded(key []byte, s Standing) bool

	// Put copies v into key, cancels its fill claim and wakes its waiters.
	Put(key []byte, v Value, d Durability)

	// Delete removes key, cancels its fill claim and wakes its waiters. It
	// reports whether there was a value.
	Delete(key []byte, d Durability) bool

	// Scratch returns an empty buffer to build a value in, valid until the
	// next call of Scratch.
	Scratch() []byte

	// Claim returns the live fill claim on key, or a zero token.
	Claim(key []byte) (token core.Token, until int64)

	// SetClaim replaces the fill claim on key. A zero token removes it and
	// wakes the key's waiters. A claim is no key and need not outlive a restart.
	SetClaim(key []byte, token core.Token, until int64)

	// Stamp returns the token with which tag was last invalidated, or zero.
	// Tags need no declaring. Get never returns a Cached value older than the
	// stamp of one of its tags.
	Stamp(tag []byte) core.Token

	// Invalidate stamps tag with a new token, as a Synced write.
	Invalidate(tag []byte)

	// Note counts an event, if this is the run that the back end keeps. An
	// operation that parks notes nothing.
	Note(e stats.Event)

	// Park asks for the operation to run again when key is written or the time
	// reaches until. It may be called for several keys, by an operation that
	// writes nothing.
	Park(key []byte, until int64)
}

// ErrNoRoom is the [core.ErrFull] of a pool that is used up, or of an owner that
// has its share. Unlike a disk that has failed a write, it lets smaller writes through.
var ErrNoRoom = fmt.Errorf("%w", core.ErrFull)

// Standing says how sure it is that a new counter is not part of a flood.
type Standing uint8

// The standings, from the first to be turned away.
const (
	Stranger  Standing = iota
	Returning          // its subject has been seen before
	Customer           // it will be taken back if its subject turns out to be invented
	Billed             // it is a meter, which cannot wait for room
	Listed             // the catalog knows its subject
)

// Durability says how soon a write must reach the disk.
type Durability uint8

// The durabilities. In relaxed mode Synced is treated as Lazy.
const (
	Synced    Durability = iota // before anyone learns of it
	Lazy                        // within a second
	Coalesced                   // within a second, and only the key's latest state
)

// A Value is what a key holds.
type Value struct {
	Kind    Kind
	Expires int64 // the key is gone from this time on; zero means never
	Data    []byte
}
