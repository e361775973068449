package usage

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/url"

	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// The stored form of history, which docs/reference/storage-format.md describes.
const (
	database    = 2 // of the system namespace
	tenantPages = 1024
	pages       = tenantPages + 1 // the last has the whole policies

	// A page takes no further pair once their names, and pairSize for each, fill its room.
	pageRoom = 32 << 10
	pairSize = 32

	pairLengths = 6 // the most that the lengths in a pair take
)

// A Pair is a tenant that has been checked against a policy.
type Pair struct{ Policy, Tenant string }

// A book is the history of one namespace and hour. Tenants share its pages, so
// that the number of keys and writes does not grow with theirs.
type book struct {
	namespace string
	hour      int64 // since 1970
}

func (b book) ledgerKey() []byte {
	return fmt.Appendf(nil, "penstock:history:%s:%d", url.QueryEscape(b.namespace), b.hour)
}

func (b book) pageKey(page int) []byte { return fmt.Appendf(b.ledgerKey(), ":%d", page) }

func pageOf(tenant string) int {
	if tenant == "" {
		return tenantPages
	}
	return int(crc32.ChecksumIEEE([]byte(tenant)) % tenantPages)
}

// A ledger says how many checks each page of a book should hold. It is never
// evicted, so a page that holds fewer is known to have lost some, for whatever reason.
type ledger [pages]int64

// spill notes that some tenant, on any page, has gone uncounted.
func (l *ledger) spill() {
	for page := range tenantPages {
		l[page]++
	}
}

func (l *ledger) add(data []byte) error {
	in := codec.NewReader(data)
	for page := 0; in.More() && page < pages; page++ {
		l[page] += in.Int()
	}
	return in.Err()
}

func (l *ledger) encode() (data []byte) {
	for _, checks := range l {
		data = codec.AppendInt(data, checks)
	}
	return data
}

// A bucket is the checks of one minute.
type bucket struct {
	minute int64 // within the hour
	Counts
}

// addTo adds b to the bucket of its minute, which is nearly always the last.
func addTo(buckets []bucket, b bucket) []bucket {
	for i := len(buckets) - 1; i >= 0; i-- {
		if buckets[i].minute == b.minute {
			buckets[i].Add(b.Counts)
			return buckets
		}
	}
	return append(buckets, b)
}

func readBuckets(buckets []bucket, data []byte) ([]bucket, error) {
	in := codec.NewReader(data)
	for in.More() {
		buckets = append(buckets, bucket{in.Int(), Counts{in.Int(), in.Int(), in.Int()}})
	}
	return buckets, in.Err()
}

func appendBuckets(data []byte, buckets []bucket) []byte {
	for _, b := range buckets {
		for _, n := range [...]int64{b.minute, b.Allowed, b.Refused, b.WouldRefuse} {
			data = codec.AppendInt(data, n)
		}
	}
	return data
}

// readPage visits the pairs of a page, and returns how many checks it holds.
func readPage(data []byte, visit func(policy, tenant, buckets []byte)) (checks int64, err error) {
	in := codec.NewReader(data)
	if in.More() {
		checks = in.Int()
	}
	for in.More() {
		visit(in.Bytes(), in.Bytes(), in.Bytes())
	}
	return checks, in.Err()
}

// addToPage returns a page with more counts, or nil if it has room for none of them.
func addToPage(data []byte, tallies []*tally, strangers *allowance) ([]byte, error) {
	news, known := make(map[Pair][]bucket, len(tallies)), map[string]bool{}
	for _, t := range tallies {
		pair := Pair{t.group.policy, t.tenant}
		news[pair] = addTo(news[pair], bucket{t.group.minute % 60, t.Counts})
		if t.known {
			known[t.tenant] = true
		}
	}
	var (
		body, encoded []byte
		buckets       []bucket
		added         int64
		size          int
		damage        error
	)
	merged := func(old []byte, more []bucket) (minutes []byte, checks int64) {
		var err error
		buckets, err = readBuckets(buckets[:0], old)
		damage = cmp.Or(damage, err)
		for _, b := range more {
			buckets, checks = addTo(buckets, b), checks+b.checks()
		}
		encoded = appendBuckets(encoded[:0], buckets)
		return encoded, checks
	}
	put := func(policy, tenant, minutes []byte) {
		body = codec.AppendBytes(codec.AppendBytes(codec.AppendBytes(body, policy), tenant), minutes)
		size += pairSize + len(policy) + len(tenant)
	}
	checks, err := readPage(data, func(policy, tenant, minutes []byte) {
		if more := news[Pair{string(policy), string(tenant)}]; more != nil {
			if grown, checks := merged(minutes, more); known[string(tenant)] || strangers.spend(len(grown)-len(minutes), strangers.inAll) {
				minutes, added = grown, added+checks
			}
			delete(news, Pair{string(policy), string(tenant)})
		}
		put(policy, tenant, minutes)
	})
	for pair, more := range news {
		if size >= roomFor(known[pair.Tenant], pageRoom) {
			continue
		}
		minutes, checks := merged(nil, more)
		cost := pairLengths + len(pair.Policy) + len(pair.Tenant) + len(minutes)
		if size == 0 {
			cost += pageOverhead
		}
		if known[pair.Tenant] || strangers.spend(cost, strangers.forPairs) {
			put([]byte(pair.Policy), []byte(pair.Tenant), minutes)
			added += checks
		}
	}
	if err = cmp.Or(err, damage); err != nil || added == 0 {
		return nil, err
	}
	return append(codec.AppendInt(nil, checks+added), body...), nil
}
