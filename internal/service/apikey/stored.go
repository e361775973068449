package apikey

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/base/keycache"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// prefix starts the name of everything that this package stores. All of it is
// plain strings, which docs/reference/storage-format.md describes.
const prefix = backend.APIKeyPrefix

// pageSize is how many keys of a tenant are listed in one value.
const pageSize = 64

var versionKey = []byte(prefix + "version")

// RecordKey returns where the key with this digest is stored.
func RecordKey(digest keycache.Digest) []byte { return hex.AppendEncode([]byte(prefix), digest[:]) }

// countKey holds how many keys the tenant has ever had. A digest keeps the
// tenant's own braces out of the hash tag.
func countKey(tenant string) []byte {
	sum := sha256.Sum256([]byte(tenant))
	return []byte(prefix + "{" + hex.EncodeToString(sum[:16]) + "}")
}

func pageKey(tenant string, page int64) []byte {
	return strconv.AppendInt(countKey(tenant), page, 10)
}

// An ID is random, and ends in the number of the key among its tenant's.
const (
	idPrefix     = "key_"
	idRandomSize = 16
)

// numberOf returns the number in an ID, or -1.
func numberOf(id string) int64 {
	rest, ok := strings.CutPrefix(id, idPrefix)
	n, err := strconv.ParseInt(rest[min(len(rest), idRandomSize):], 36, 48)
	if !ok || err != nil {
		return -1
	}
	return max(n, -1)
}

// A record is a stored key. Its times are Unix milliseconds, or zero for never.
type record struct {
	id, tenant, caller, name, prefix string
	scopes                           string // with spaces between them

	created, lastUsed int64
	expires           int64 // which a rotation hands on
	retires           int64 // the end that a rotation has set
}

const recordForm = 1

func (r *record) append(buf []byte) []byte {
	buf = append(buf, recordForm)
	for _, text := range [...]string{r.id, r.tenant, r.caller, r.name, r.prefix, r.scopes} {
		buf = codec.AppendBytes(buf, text)
	}
	for _, t := range [...]int64{r.created, r.lastUsed, r.expires, r.retires} {
		buf = codec.AppendInt(buf, t)
	}
	return buf
}

// loadRecord returns a record without an ID if there is none.
func loadRecord(tx backend.Tx, key []byte) (r record, err error) {
	data, err := load(tx, key)
	if len(data) == 0 {
		return r, err
	}
	in := codec.NewReader(data)
	form := in.Byte()
	for _, text := range [...]*string{&r.id, &r.tenant, &r.caller, &r.name, &r.prefix, &r.scopes} {
		*text = string(in.Bytes())
	}
	r.created, r.lastUsed, r.expires, r.retires = in.Int(), in.Int(), in.Int(), in.Int()
	if form != recordForm || in.Err() != nil {
		return record{}, core.ErrWrongType
	}
	return r, nil
}

// earliest is min for times of which zero means never.
func earliest(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func (r *record) validAt(wall int64) bool {
	end := earliest(r.expires, r.retires)
	return r.id != "" && (end == 0 || wall < end)
}

func (r *record) show() core.APIKey {
	return core.APIKey{
		ID: r.id, Tenant: r.tenant, Caller: r.caller, Name: r.name, Scopes: strings.Fields(r.scopes), Prefix: r.prefix,
		Created: date(r.created), Expires: date(earliest(r.expires, r.retires)), LastUsed: date(r.lastUsed),
	}
}

func date(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

// A listing is a key on a page of its tenant's. It counts only while the record
// under its digest has the same ID, so it is written first and removed last.
type listing struct {
	id     string
	digest keycache.Digest
}

func loadPage(tx backend.Tx, key []byte) (page []listing, err error) {
	data, err := load(tx, key)
	for in := codec.NewReader(data); in.More(); {
		id, digest := in.Bytes(), in.Bytes()
		if len(digest) != sha256.Size {
			return nil, core.ErrWrongType
		}
		page = append(page, listing{string(id), keycache.Digest(digest)})
	}
	return page, err
}

func appendPage(buf []byte, page []listing) []byte {
	for _, l := range page {
		buf = codec.AppendBytes(codec.AppendBytes(buf, l.id), l.digest[:])
	}
	return buf
}

func loadNumber(tx backend.Tx, key []byte) (int64, error) {
	data, err := load(tx, key)
	if len(data) == 0 {
		return 0, err
	}
	n, err := strconv.ParseInt(string(data), 10, 64)
	if err != nil {
		return 0, core.ErrWrongType
	}
	return n, nil
}

func putNumber(tx backend.Tx, key []byte, n int64) {
	put(tx, key, strconv.AppendInt(nil, n, 10), backend.Synced)
}

func load(tx backend.Tx, key []byte) ([]byte, error) {
	v := tx.Get(key)
	if v.Kind != backend.None && v.Kind != backend.String {
		return nil, core.ErrWrongType
	}
	return v.Data, nil
}

func put(tx backend.Tx, key, data []byte, d backend.Durability) {
	tx.Put(key, backend.Value{Kind: backend.String, Data: data}, d)
}
