package valkeystore

import (
	"context"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// The index of records is in Valkey beside the cells. No script can write to two
// hash slots, so it is not atomic with them. It errs by naming too much instead:
//
//  1. Just before a record is written, its attempt enters the open hash.
//  2. Some time after it is completed, it is filed in a bucket: a sorted set of
//     the records that expire at about the same time, which expires with them.
//  3. Only then does the attempt leave the open hash.
//
// If a node dies on the way, the attempt stays open until [Store.reconcile] sees it.
const (
	openKey     = ":$index:open"    // attempts, with the time at which each entered
	bucketsKey  = ":$index:buckets" // the ends of the buckets
	bucketKey   = ":$index:bucket:" // followed by its end
	completeKey = ":$index:complete"

	// A bucket has each record twice, so that both are a range of its members.
	byKey       = "k"
	byClientKey = "c"

	indexChunk  = 500 // members in one call, since Valkey does nothing else meanwhile
	filingPause = 50 * time.Millisecond
)

// keepKey ends a script whose key is to outlive any record, but not a deployment that has gone.
var keepKey = ` return redis.call('PEXPIRE', KEYS[1], '` + strconv.FormatInt(2*core.MaxRetention.Milliseconds(), 10) + `')`

var (
	enterScript = newScript(`for i = 2, #ARGV do redis.call('HSET', KEYS[1], ARGV[i], ARGV[1]) end` + keepKey)
	listScript  = newScript(`redis.call('ZADD', KEYS[1], ARGV[1], ARGV[1])` + keepKey)
	leaveScript = newScript(`return redis.call('HDEL', KEYS[1], unpack(ARGV))`)
	fileScript  = newScript(`
		local members = {}
		for i = 2, #ARGV do members[2 * i - 3], members[2 * i - 2] = '0', ARGV[i] end
		redis.call('ZADD', KEYS[1], unpack(members))
		return redis.call('PEXPIRE', KEYS[1], ARGV[1])`)
	commandScript = newScript(`return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))`)
)

// command returns a call of one command, which follows its key around a cluster as a script does.
func command(name, key string, args ...string) scriptCall {
	return scriptCall{script: commandScript, keys: []string{key}, args: append([]string{name}, args...)}
}

// runAll makes calls, with one round trip to each primary, and returns the first error.
func (s *Store) runAll(ctx context.Context, calls []scriptCall) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	positions := map[*server][]int{}
	for i, c := range calls {
		srv := s.topology.primaryOf(s.topology.slotOf(c.keys[0]))
		positions[srv] = append(positions[srv], i)
	}
	for srv, at := range positions {
		some := make([]scriptCall, len(at))
		for j, i := range at {
			some[j] = calls[i]
		}
		s.exchange(ctx, srv, some, false, false)
		for j, i := range at {
			calls[i] = some[j]
			if s.insist(ctx, &calls[i], false); calls[i].err != nil {
				return unavailable(calls[i].err)
			}
		}
	}
	return nil
}

// A listing is what the index needs to know of a cell. It is zero unless that holds a record.
type listing struct {
	attempt          core.Token
	open             bool
	written, expires int64
}

func listingOf(st state) listing {
	if st.value.Kind != backend.Record {
		return listing{}
	}
	r, _ := replay.Decode(st.value.Data, st.value.Expires) // whoever claims the key reports a fault in it
	return listing{attempt: r.AttemptID, open: isOpen(st.value), written: st.time, expires: st.value.Expires}
}

func listingIn(content string) listing {
	st, _ := decode(content)
	return listingOf(st)
}

func (l listing) closed() bool { return l != listing{} && !l.open }

// runs reports whether the record is open under that attempt.
func (l listing) runs(id core.Token) bool { return l.open && l.attempt == id }

// bucket returns the end of the bucket for a closed record. Records with one
// retention spread over 64 to 128 buckets, which is what a search has to ask.
func (l listing) bucket() int64 {
	life := core.MaxRetention.Milliseconds() // every walk files it anew
	if l.expires != 0 {
		life = l.expires - l.written
	}
	width := int64(1) << bits.Len64(uint64(max(life/128, time.Minute.Milliseconds())))
	return ((l.written+life)/width + 1) * width
}

// An attempt is a field of the open hash. It names more than the cell, so that
// its leaving can never take out a later attempt of another node.
type attempt struct {
	name string
	id   core.Token
}

func (a attempt) field() string {
	return string(binary.BigEndian.AppendUint64([]byte(a.name), uint64(a.id)))
}

func parseAttempt(field string) attempt {
	at := len(field) - 8
	return attempt{field[:at], core.Token(binary.BigEndian.Uint64([]byte(field[at:])))}
}

// enterCall returns the call that enters attempts in the open hash.
func (s *Store) enterCall(attempts []attempt) scriptCall {
	c := scriptCall{script: enterScript, keys: []string{s.prefix + openKey}}
	c.args = append(make([]string, 0, 1+len(attempts)), strconv.FormatInt(s.clock.read().micros, 10))
	for _, a := range attempts {
		c.args = append(c.args, a.field())
	}
	return c
}

// enlistRecord adds the attempt that the draft of c begins, if it does, to r.
func (r *request) enlistRecord(c *cell) {
	if c.value.Kind != backend.Record && c.oldKind != backend.Record {
		return
	}
	before, after := listingIn(c.content), listingOf(c.state)
	if before.open && !after.runs(before.attempt) {
		c.attempts = append(c.attempts, before.attempt)
	}
	unmoved := before.closed() && after.closed() && before.expires == after.expires
	if after != (listing{}) && !before.runs(after.attempt) && !unmoved {
		c.attempts = append(c.attempts, after.attempt)
		r.entering = append(r.entering, attempt{c.name, after.attempt})
	}
}

// exchangeEntering is [Store.exchange] that enters attempts first: in the same
// round trip if it can. A write goes ahead without its entry rather than fail,
// and a walk then makes up for it.
func (s *Store) exchangeEntering(ctx context.Context, to route, calls []scriptCall, attempts []attempt) {
	if len(attempts) == 0 {
		s.exchange(ctx, to.server, calls, to.durable, false)
		return
	}
	all := append([]scriptCall{s.enterCall(attempts)}, calls...)
	if srv := s.topology.primaryOf(s.topology.slotOf(s.prefix + openKey)); srv == to.server {
		s.exchange(ctx, srv, all, to.durable, false)
		copy(calls, all[1:])
		s.insist(ctx, &all[0], false)
	} else {
		if all[0].err = errLost; !srv.silent.Load() {
			brief, cancel := context.WithTimeout(ctx, min(s.timeout, maxCommitAge)/4)
			all[0].err = s.runAll(brief, all[:1])
			cancel()
		}
		s.exchange(ctx, to.server, calls, to.durable, false)
	}
	if all[0].err != nil {
		signal(s.open.missed)
	}
}

// A filing is the closed records to put in buckets, and the attempts that then leave.
type filing struct {
	buckets map[int64][]string // names of cells
	leaving []string
}

func (f *filing) file(name string, l listing) {
	if !l.closed() {
		return
	}
	if f.buckets == nil {
		f.buckets = map[int64][]string{}
	}
	f.buckets[l.bucket()] = append(f.buckets[l.bucket()], name)
}

func (f *filing) leave(a attempt) { f.leaving = append(f.leaving, a.field()) }

// apply takes the steps in an order that is safe to break off.
func (s *Store) apply(ctx context.Context, f filing) error {
	// A bucket is dropped by [Store.dropBuckets], which unlike expiry never blocks Valkey.
	const backstop = time.Hour
	var calls []scriptCall
	for end, names := range f.buckets {
		id := strconv.FormatInt(end, 10)
		life := strconv.FormatInt(max(end-s.clock.millis(), 0)+backstop.Milliseconds(), 10)
		calls = append(calls, scriptCall{script: listScript, keys: []string{s.prefix + bucketsKey}, args: []string{id}})
		for chunk := range slices.Chunk(names, indexChunk) {
			c := scriptCall{script: fileScript, keys: []string{s.prefix + bucketKey + id}, args: []string{life}}
			for _, name := range chunk {
				c.args = s.appendMembers(c.args, name)
			}
			calls = append(calls, c)
		}
	}
	if err := s.runAll(ctx, calls); err != nil {
		return err
	}
	calls = calls[:0]
	for chunk := range slices.Chunk(f.leaving, indexChunk) {
		calls = append(calls, scriptCall{script: leaveScript, keys: []string{s.prefix + openKey}, args: chunk})
	}
	return s.runAll(ctx, calls)
}

func (s *Store) appendMembers(members []string, name string) []string {
	_, key := s.split(name)
	space := name[len(s.prefix) : len(name)-len(key)]
	members = append(members, memberPrefix(space, "")+key)
	if client := backend.ClientKey([]byte(key)); len(client) > 0 {
		members = append(members, memberPrefix(space, string(client))+key)
	}
	return members
}

// memberPrefix returns what precedes a record's key in a bucket. Space names its
// namespace and database.
func memberPrefix(space, clientKey string) string {
	if clientKey == "" {
		return byKey + space
	}
	return byClientKey + space + clientKey + ":"
}

// dropBuckets deletes those whose records have all expired.
func (s *Store) dropBuckets(ctx context.Context) error {
	now := strconv.FormatInt(s.clock.millis(), 10)
	ended, err := s.buckets(ctx, "-inf", now)
	if err != nil || len(ended) == 0 {
		return err
	}
	var calls []scriptCall
	for _, id := range ended {
		calls = append(calls, command("UNLINK", s.prefix+bucketKey+id))
	}
	if err := s.runAll(ctx, calls); err != nil {
		return err
	}
	return s.runAll(ctx, []scriptCall{command("ZREMRANGEBYSCORE", s.prefix+bucketsKey, "-inf", now)})
}

func (s *Store) buckets(ctx context.Context, from, to string) ([]string, error) {
	calls := []scriptCall{command("ZRANGEBYSCORE", s.prefix+bucketsKey, from, to)}
	if err := s.runAll(ctx, calls); err != nil {
		return nil, err
	}
	return calls[0].reply.AsStrSlice()
}

// A filer gathers what this node's commits leave to be filed.
type filer struct {
	mu      sync.Mutex
	pending filing
	posted  chan struct{}
}

// note takes in a cell whose batch has ended well.
func (f *filer) note(c *cell) {
	final := listingIn(c.content)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending.file(c.name, final)
	for _, id := range c.attempts {
		if !final.runs(id) {
			f.pending.leave(attempt{c.name, id})
		}
	}
	signal(f.posted)
}

func (s *Store) keepFiling() {
	for {
		select {
		case <-s.filer.posted:
		case <-s.ctx.Done():
			return
		}
		s.filer.mu.Lock()
		pending := s.filer.pending
		s.filer.pending = filing{}
		s.filer.mu.Unlock()
		_ = s.apply(s.ctx, pending) // what fails stays open, and is reconciled
		timing.Sleep(s.ctx, filingPause)
	}
}
