package apikey

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/keycache"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	secretPrefix = "psak_" // for secret scanners
	secretSize   = 40      // characters of base 32 after that
	shownSize    = 6       // of those

	maxListed = 1000 // keys in one answer
	maxPages  = 256  // read for one answer, however few of their keys are left
)

func randomText(size int) string { return strings.ToLower(rand.Text() + rand.Text())[:size] }

// Create implements [core.APIKeys.CreateAPIKey].
func (s Store) Create(ctx context.Context, k core.NewAPIKey) (core.APIKey, error) {
	if err := k.Validate(); err != nil {
		return core.APIKey{}, err
	}
	r := record{tenant: k.Tenant, caller: k.Caller, name: k.Name, prefix: k.Prefix, scopes: strings.Join(k.Scopes, " ")}
	if !k.Expires.IsZero() {
		r.expires = max(k.Expires.UnixMilli(), 1)
	}
	if k.SHA256 == "" {
		return s.generate(ctx, r)
	}
	digest, _ := hex.DecodeString(k.SHA256) // which is validated
	if keycache.Digest(digest) == sha256.Sum256([]byte(k.Prefix)) {
		return core.APIKey{}, &core.InvalidError{Field: "prefix", Reason: "must not be the whole secret, as it is stored and shown"}
	}
	return s.add(ctx, r, keycache.Digest(digest))
}

func (s Store) generate(ctx context.Context, r record) (core.APIKey, error) {
	secret := secretPrefix + randomText(secretSize)
	r.prefix = secret[:len(secretPrefix)+shownSize]
	key, err := s.add(ctx, r, sha256.Sum256([]byte(secret)))
	if err == nil {
		key.Secret = secret
	}
	return key, err
}

// add takes several steps, because a cluster cannot write two hash slots all or none.
func (s Store) add(ctx context.Context, r record, digest keycache.Digest) (core.APIKey, error) {
	key := RecordKey(digest)
	admit := func(tx backend.Tx) error {
		if r.expires != 0 && r.expires <= tx.Wall() {
			return &core.InvalidError{Field: "expires", Reason: "must be in the future"}
		} else if tx.Get(key).Kind != backend.None {
			return core.ErrAPIKeyExists
		}
		return tx.Admit(key, backend.String, backend.Synced)
	}
	var err error
	if r.id, err = s.enlist(ctx, r.tenant, digest, admit); err != nil {
		return core.APIKey{}, err
	}
	if err := s.ensureVersion(ctx); err != nil {
		return core.APIKey{}, err
	}
	r.caller = cmp.Or(r.caller, r.id)
	err = s.run(ctx, func(tx backend.Tx) error {
		if err := admit(tx); err != nil {
			return err
		}
		r.created = tx.Wall()
		put(tx, key, r.append(tx.Scratch()), backend.Synced)
		return nil
	}, key)
	if err != nil {
		return core.APIKey{}, err
	}
	return r.show(), nil
}

var errOtherPage = errors.New("the tenant's last page is another")

// enlist gives a key its ID and its place on the tenant's last page, if admit agrees.
func (s Store) enlist(ctx context.Context, tenant string, digest keycache.Digest, admit backend.OpFunc) (id string, err error) {
	counter, random := countKey(tenant), randomText(idRandomSize)
	var count int64
	for err = errOtherPage; errors.Is(err, errOtherPage); {
		last := count / pageSize
		key := pageKey(tenant, last)
		err = s.run(ctx, func(tx backend.Tx) (err error) {
			if count, err = loadNumber(tx, counter); err != nil {
				return err
			} else if count/pageSize != last {
				return errOtherPage
			}
			page, err := loadPage(tx, key)
			if err = cmp.Or(err, admit(tx), tx.Admit(key, backend.String, backend.Synced)); err != nil {
				return err
			}
			id = idPrefix + random + strconv.FormatInt(count, 36)
			put(tx, key, appendPage(tx.Scratch(), append(page, listing{id, digest})), backend.Synced)
			putNumber(tx, counter, count+1)
			return nil
		}, counter, key, RecordKey(digest))
	}
	return id, err
}

// List implements [core.APIKeys.ListAPIKeys].
func (s Store) List(ctx context.Context, tenant, after string, most int) (keys []core.APIKey, next string, err error) {
	from, err := strconv.ParseInt(cmp.Or(after, "0"), 10, 48)
	if err != nil || from < 0 {
		return nil, "", &core.InvalidError{Field: "after", Reason: "must be the next of an earlier page"}
	} else if most < 1 || most > maxListed {
		return nil, "", &core.InvalidError{Field: "most", Reason: "must be from 1 to " + strconv.Itoa(maxListed)}
	}
	count, err := s.number(ctx, countKey(tenant))
	if err != nil {
		return nil, "", err
	}
	for pages := 0; from < count; pages++ {
		if pages == maxPages {
			return keys, strconv.FormatInt(from, 10), nil
		}
		records, err := s.records(ctx, tenant, from/pageSize, func(id string) bool { return numberOf(id) >= from })
		if err != nil {
			return nil, "", err
		}
		for i := range records {
			if len(keys) == most {
				return keys, strconv.FormatInt(numberOf(records[i].id), 10), nil
			}
			keys = append(keys, records[i].show())
		}
		from += pageSize - from%pageSize
	}
	return keys, "", nil
}

// listings returns the wanted ones of a page.
func (s Store) listings(ctx context.Context, tenant string, number int64, wanted func(id string) bool) (page []listing, err error) {
	key := pageKey(tenant, number)
	err = s.run(ctx, func(tx backend.Tx) (err error) {
		page, err = loadPage(tx, key)
		return err
	}, key)
	return slices.DeleteFunc(page, func(l listing) bool { return !wanted(l.id) }), err
}

// records returns the wanted keys of a page.
func (s Store) records(ctx context.Context, tenant string, number int64, wanted func(id string) bool) (records []record, err error) {
	page, err := s.listings(ctx, tenant, number, wanted)
	if err != nil || len(page) == 0 {
		return nil, err
	}
	keys := make([][]byte, len(page))
	for i, l := range page {
		keys[i] = RecordKey(l.digest)
	}
	err = s.run(ctx, func(tx backend.Tx) error {
		records = records[:0]
		for i, key := range keys {
			if r, err := loadRecord(tx, key); err != nil {
				return err
			} else if r.id == page[i].id {
				records = append(records, r)
			}
		}
		return nil
	}, keys...)
	return records, err
}

// Rotate implements [core.APIKeys.RotateAPIKey].
func (s Store) Rotate(ctx context.Context, tenant, id string, keep time.Duration) (core.APIKey, error) {
	if keep < 0 || keep > core.MaxDuration {
		return core.APIKey{}, &core.InvalidError{Field: "keep", Reason: "must be between zero and 100 years"}
	}
	found, err := s.records(ctx, tenant, numberOf(id)/pageSize, func(other string) bool { return other == id })
	if err != nil || len(found) == 0 {
		return core.APIKey{}, cmp.Or(err, core.ErrUnknownAPIKey)
	}
	like := found[0]
	like.lastUsed, like.retires = 0, 0
	successor, err := s.generate(ctx, like)
	if err != nil {
		return core.APIKey{}, err
	}
	err = s.curtail(ctx, tenant, id, func(tx backend.Tx, key []byte, r record) {
		r.retires = earliest(r.retires, tx.Wall()+timing.Millis(keep))
		put(tx, key, r.append(tx.Scratch()), backend.Synced)
	})
	if err != nil && !errors.Is(err, core.ErrUnknownAPIKey) { // one that was revoked meanwhile has ended already
		return core.APIKey{}, err
	}
	return successor, nil
}

// Revoke implements [core.APIKeys.RevokeAPIKey].
func (s Store) Revoke(ctx context.Context, tenant, id string) error {
	err := s.curtail(ctx, tenant, id, func(tx backend.Tx, key []byte, _ record) { tx.Delete(key, backend.Synced) })
	if err != nil {
		return err
	}
	key := pageKey(tenant, numberOf(id)/pageSize)
	return s.run(ctx, func(tx backend.Tx) error {
		page, err := loadPage(tx, key)
		if err = cmp.Or(err, tx.Admit(key, backend.None, backend.Synced)); err != nil {
			return err
		}
		if page = slices.DeleteFunc(page, func(l listing) bool { return l.id == id }); len(page) == 0 {
			tx.Delete(key, backend.Synced)
		} else {
			put(tx, key, appendPage(tx.Scratch(), page), backend.Synced)
		}
		return nil
	}, key)
}

// curtail lets change shorten the life of a key, and only then gives the store a
// new version: whoever has read that version also finds the change.
func (s Store) curtail(ctx context.Context, tenant, id string, change func(backend.Tx, []byte, record)) error {
	found, err := s.listings(ctx, tenant, numberOf(id)/pageSize, func(other string) bool { return other == id })
	if err != nil || len(found) == 0 {
		return cmp.Or(err, core.ErrUnknownAPIKey)
	}
	ctx = context.WithoutCancel(ctx) // a caller that leaves must not part the two steps
	key := RecordKey(found[0].digest)
	err = s.run(ctx, func(tx backend.Tx) error {
		r, err := loadRecord(tx, key)
		if err = cmp.Or(err, tx.Admit(key, backend.None, backend.Synced)); err == nil && r.id == id {
			change(tx, key, r)
		}
		return err
	}, key)
	if err != nil {
		return err
	}
	return s.run(ctx, newVersion, versionKey)
}

// ensureVersion gives the store a version if it has none, so that clients can cache its keys.
func (s Store) ensureVersion(ctx context.Context) error {
	return s.run(ctx, func(tx backend.Tx) error {
		if tx.Get(versionKey).Kind != backend.None {
			return nil
		}
		return newVersion(tx)
	}, versionKey)
}

func newVersion(tx backend.Tx) error {
	err := tx.Admit(versionKey, backend.None, backend.Synced)
	if err == nil {
		putNumber(tx, versionKey, int64(tx.Token()))
	}
	return err
}
