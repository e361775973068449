package penstock

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	defaultNearSize = 32 << 20
	copyOverhead    = 192

	// largestCopy is the part of the near cache, one in this many bytes, that an entry may take.
	largestCopy = 8
)

// A nearCache keeps copies of fresh cache entries. A copy is served without a
// round trip while it is on loan from the server and the client has a read
// lease, which a [watcher] renews. Otherwise it only saves sending the value again.
type nearCache struct {
	limit int
	hits  atomic.Int64 // that the server has yet to count

	mu     sync.RWMutex // guards the rest
	copies map[string]*nearCopy
	size   int
	lease  grant
	round  uint64 // counts the renewals that have recalled something
}

// A grant is a lease or a loan.
type grant struct {
	holder int64 // the server's name for this client; zero for none
	until  deadline
}

// A deadline is kept by both clocks, because the monotonic one stands still while
// the machine is suspended, and the wall clock may be set back.
type deadline struct {
	monotonic time.Time
	wall      int64
}

func after(t time.Time, d time.Duration) deadline { return deadline{t.Add(d), t.UnixNano() + int64(d)} }

func (d deadline) ahead(now time.Time) bool {
	return now.Before(d.monotonic) && now.UnixNano() < d.wall
}

type nearCopy struct {
	value   []byte // which no caller gets
	version int64
	loan    grant
	used    atomic.Bool // since room was last made
}

func (c *nearCopy) size(key string) int { return len(key) + len(c.value) + copyOverhead }

// serve returns the value of key, which the caller must not change, if that
// needs no round trip.
func (n *nearCache) serve(key string) (value []byte, ok bool) {
	now := time.Now()
	n.mu.RLock()
	c, lease := n.copies[key], n.lease
	n.mu.RUnlock()
	if c == nil || c.loan.holder != lease.holder || !lease.until.ahead(now) || !c.loan.until.ahead(now) {
		return nil, false
	}
	if !c.used.Load() {
		c.used.Store(true)
	}
	n.hits.Add(1)
	return c.value, true
}

// A nearRead is what the near cache had before a read was sent.
type nearRead struct {
	key     string
	value   []byte
	version int64
	holder  int64
	round   uint64
	began   time.Time
}

func (n *nearCache) begin(key string) nearRead {
	n.mu.RLock()
	defer n.mu.RUnlock()
	read := nearRead{key: key, holder: n.lease.holder, round: n.round, began: time.Now()}
	if c := n.copies[key]; c != nil {
		read.value, read.version = c.value, c.version
	}
	return read
}

// keep takes over the value that a read has found, and reports whether it did.
func (n *nearCache) keep(read nearRead, value []byte, version int64, lent time.Duration) bool {
	c := &nearCopy{value: value, version: version}
	if version == 0 || c.size(read.key) > n.limit/largestCopy {
		n.forget(read)
		return false
	}
	c.used.Store(version == read.version)
	n.mu.Lock()
	defer n.mu.Unlock()
	// A recall travels on another connection, and may have overtaken this reply.
	if lent > 0 && read.round == n.round {
		c.loan = grant{read.holder, after(read.began, lent)}
	}
	n.drop(read.key)
	n.copies[strings.Clone(read.key)] = c
	if n.size += c.size(read.key); n.size > n.limit {
		n.makeRoom()
	}
	return true
}

// forget drops the copy that a read has found to be of no use.
func (n *nearCache) forget(read nearRead) {
	if read.version != 0 {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.drop(read.key)
	}
}

func (n *nearCache) drop(key string) {
	if c := n.copies[key]; c != nil {
		delete(n.copies, key)
		n.size -= c.size(key)
	}
}

// makeRoom frees an eighth of the limit, and gives copies that were used a second chance.
func (n *nearCache) makeRoom() {
	for {
		for key, c := range n.copies {
			if n.size <= n.limit-n.limit/largestCopy {
				return
			}
			if !c.used.Swap(false) {
				n.drop(key)
			}
		}
	}
}

// renew drops what was recalled, and takes on a lease.
func (n *nearCache) renew(lease grant, recalled []reply) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, key := range recalled {
		n.drop(string(key.data))
	}
	if n.lease = lease; len(recalled) > 0 {
		n.round++
	}
}

// suspend gives up the lease, and keeps the loans for the next one.
func (n *nearCache) suspend() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lease.until = deadline{}
}
