package ops

import (
	"bytes"
	"slices"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A lease and a cache entry of one name are independent, since programs name
// both after the resource. The lease lives under that name, where other
// commands can see it, unless the entry needs it. Then it lives under the spare
// key until its last holder has gone.

// SpareKey returns the second key of every operation on a lease, and of [Fill]
// and [PutItem].
func SpareKey(key []byte) []byte {
	// Either form keeps the hash slot of key.
	if bytes.ContainsRune(key, '{') {
		return slices.Concat([]byte("penstock:lease::"), key)
	}
	return slices.Concat([]byte("penstock:lease:{"), key, []byte("}"))
}

func isLease(kind backend.Kind) bool { return kind == backend.Lease || kind == backend.Semaphore }

// leaseKey returns where the lease of this name is, or would be put.
func leaseKey(tx backend.Tx, name []byte) []byte {
	spare, kind := SpareKey(name), tx.Get(name).Kind
	filler, _ := tx.Claim(name)
	if tx.Get(spare).Kind != backend.None || kind == backend.Cached || kind == backend.None && filler != 0 {
		return spare
	}
	return name
}

// moveLease takes a lease under key out of the way of a cache entry.
func moveLease(tx backend.Tx, key []byte) error {
	v := tx.Get(key)
	if !isLease(v.Kind) {
		return nil
	}
	spare := SpareKey(key)
	if err := tx.Admit(spare, v.Kind, backend.Synced); err != nil {
		return err
	}
	tx.Put(spare, backend.Value{Kind: v.Kind, Expires: v.Expires, Data: append(tx.Scratch(), v.Data...)}, backend.Synced)
	tx.Delete(key, backend.Synced)
	return nil
}
