package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/rules/fill"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// Text returns the bytes of a value that GET can read.
func Text(v backend.Value) (data []byte, ok bool) {
	it, err := asItem(v)
	return it.Value, err == nil && v.Kind != backend.None
}

// asItem reads any kind of string as a cache item; a plain one is always fresh.
func asItem(v backend.Value) (fill.Item, error) {
	switch v.Kind {
	case backend.None, backend.String:
		return fill.Item{Value: v.Data}, nil
	case backend.Cached:
		return fill.Decode(v.Data)
	case backend.Versioned:
		in := codec.NewReader(v.Data)
		in.Int()
		return fill.Item{Value: in.Rest()}, in.Err()
	}
	return fill.Item{}, core.ErrWrongType
}

// LoadItem returns the cache item under key, and what it is still good for.
func LoadItem(tx backend.Tx, key []byte) (fill.Item, fill.Age, error) {
	if err := checkKey(key); err != nil {
		return fill.Item{}, fill.Missing, err
	}
	v := tx.Get(key)
	if isLease(v.Kind) {
		return fill.Item{}, fill.Missing, nil
	}
	it, err := asItem(v)
	if err != nil || v.Kind == backend.None {
		return it, fill.Missing, err
	}
	return it, it.Age(tx.Now()), nil
}

// checkReplaceable refuses a key whose value the cache may not overwrite or delete.
// Revocations, the keys of jobs and the key ring are plain strings too, but no entries.
func checkReplaceable(tx backend.Tx, key []byte) error {
	if _, _, err := LoadItem(tx, key); err != nil {
		return err
	}
	if tx.Get(key).Kind == backend.String && share.PoolOf(key, backend.String) != share.Keys {
		return core.ErrWrongType
	}
	return nil
}

// FreshVersion returns a number that no other value of key has had, if it holds
// a fresh cache entry, and otherwise zero.
func FreshVersion(tx backend.Tx, key []byte) core.Token {
	if it, age, _ := LoadItem(tx, key); age == fill.Fresh {
		return it.Born
	}
	return 0
}

// Lookup reads the cache and hands out the claim to fill. With a wait budget it
// parks while another caller fills.
func Lookup(tx backend.Tx, key []byte, lookup core.Lookup, budget *backend.WaitBudget) (core.Entry, error) {
	if err := cmp.Or(checkSpan("fill", lookup.Fill), checkSpan("wait", lookup.Wait)); err != nil {
		return core.Entry{}, err
	}
	it, age, err := LoadItem(tx, key)
	if err != nil {
		return core.Entry{}, err
	}
	// A refresh that has waited is served by the fill it waited for.
	if budget.Waited() && age == fill.Fresh && it.Born > budget.Mark {
		lookup.Refresh = false
	}
	filler, until := tx.Claim(key)
	answer := fill.Get(age, filler != 0, lookup)

	entry := core.Entry{State: answer.State, Value: it.Value, Kept: answer.Kept}
	if answer.Claim {
		entry.Token = tx.Token()
		tx.SetClaim(key, entry.Token, tx.Now()+timing.Millis(cmp.Or(lookup.Fill, core.DefaultFill)))
	}
	if answer.State == core.Busy && budget.Park(tx, key, lookup.Wait, until) {
		budget.Mark = it.Born
		return entry, nil
	}
	tx.Note(readEvent(answer, budget.Waited()))
	return entry, nil
}

func readEvent(answer fill.Answer, waited bool) stats.Event {
	switch {
	case answer.Claim:
		return stats.CacheLoad
	case answer.State == core.Hit && !waited:
		return stats.CacheHit
	case answer.State == core.Hit, answer.State == core.Stale:
		return stats.CacheSaved
	}
	return stats.CacheMiss
}

// Fill stores the item that token's holder built.
func Fill(tx backend.Tx, key []byte, token core.Token, item core.Item) error {
	if err := cmp.Or(checkItem(item), checkFiller(tx, key, token)); err != nil {
		return err
	}
	return storeItem(tx, key, token, item)
}

// PutItem stores an item without a claim, and so cancels any.
func PutItem(tx backend.Tx, key []byte, item core.Item) error {
	if err := checkItem(item); err != nil {
		return err
	}
	if err := checkReplaceable(tx, key); err != nil {
		return err
	}
	return storeItem(tx, key, 0, item)
}

func storeItem(tx backend.Tx, key []byte, born core.Token, item core.Item) error {
	claimed := born != 0
	if !claimed {
		born = tx.Token()
	}
	it, expires := fill.New(born, tx.Now(), timing.Millis(item.TTL), timing.Millis(item.Stale), timing.Millis(item.Keep))
	it.Value = item.Value
	it.SetTags(item.Tags)
	if claimed && it.Outdated(tx) {
		tx.SetClaim(key, 0, 0) // a waiter starts over at once
		return core.ErrNotOwner
	}
	if err := tx.Admit(key, backend.Cached, backend.Lazy); err != nil {
		return err
	}
	if err := moveLease(tx, key); err != nil {
		return err
	}
	tx.Put(key, backend.Value{Kind: backend.Cached, Expires: expires, Data: it.Append(tx.Scratch())}, backend.Lazy)
	tx.Note(stats.CacheFill)
	return nil
}

// maxPageTags has room for those that the middleware adds for a page's URLs and groups.
const maxPageTags = 4 * core.MaxTags

func checkItem(item core.Item) error {
	given := 0
	for _, tag := range item.Tags {
		if !strings.HasPrefix(tag, "penstock:") {
			given++
		}
	}
	if given > core.MaxTags || len(item.Tags) > maxPageTags {
		return invalid("tags", fmt.Sprintf("must be at most %d", core.MaxTags))
	}
	return cmp.Or(
		checkTags(item.Tags),
		checkSize("value", len(item.Value), 0, core.MaxValueSize),
		checkLife("ttl", item.TTL),
		checkSpan("stale", item.Stale),
		checkSpan("keep", item.Keep),
	)
}

func checkTags[T ~string | ~[]byte](tags []T) error {
	for _, tag := range tags {
		if err := checkSize("tag", len(tag), 1, core.MaxKeySize); err != nil {
			return err
		}
	}
	return nil
}

func checkFiller(tx backend.Tx, key []byte, token core.Token) error {
	if err := checkReplaceable(tx, key); err != nil {
		return err
	}
	if filler, _ := tx.Claim(key); filler == 0 || filler != token {
		return core.ErrNotOwner
	}
	return nil
}

// RenewFill makes token's claim last for d from now.
func RenewFill(tx backend.Tx, key []byte, token core.Token, d time.Duration) error {
	if err := cmp.Or(checkLife("fill", d), checkFiller(tx, key, token)); err != nil {
		return err
	}
	tx.SetClaim(key, token, tx.Now()+timing.Millis(d))
	return nil
}

// AbandonFill gives token's claim back.
func AbandonFill(tx backend.Tx, key []byte, token core.Token) error {
	if err := checkFiller(tx, key, token); err != nil {
		return err
	}
	tx.SetClaim(key, 0, 0)
	return nil
}

// Invalidate deletes the keys, which must be declared, with each tenant's value
// for them, and stamps the tags. It changes nothing if a key holds something
// other than an entry, a client's string or a lease.
func Invalidate(tx backend.Tx, keys, tags [][]byte) error {
	stamps, err := stampsFor(keys, tags)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := checkReplaceable(tx, key); err != nil {
			return err
		}
	}
	if err := tx.Admit(nil, backend.None, backend.Synced); err != nil {
		return err
	}
	for _, key := range keys {
		if isLease(tx.Get(key).Kind) {
			tx.SetClaim(key, 0, 0)
		} else {
			tx.Delete(key, backend.Synced)
		}
	}
	for _, tag := range stamps {
		tx.Invalidate(tag)
	}
	return nil
}

// stampsFor returns the tags, and those that they and the keys stand for.
func stampsFor(keys, tags [][]byte) ([][]byte, error) {
	stamps := slices.Clip(tags)
	for _, tag := range tags {
		respelt, err := format.RespellTag(string(tag))
		if err != nil {
			return nil, &core.InvalidError{Field: "tag", Reason: "names a URL, which " + err.Error()}
		}
		if respelt != string(tag) {
			stamps = append(stamps, []byte(respelt))
		}
		for _, also := range format.QueryTags(respelt) {
			stamps = append(stamps, []byte(also))
		}
	}
	for _, key := range keys {
		stamps = append(stamps, []byte(format.ValueTag(string(key))))
	}
	return stamps, checkTags(stamps)
}
