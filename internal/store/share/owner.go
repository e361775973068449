package share

import (
	"bytes"
	"encoding/binary"

	"github.com/penstock-gateway/penstock/internal/rules/replay"
)

// An Account stands for an owner. It is the same in every process, so it may be stored.
type Account uint64

// Accounts say whose a record is. Where requests have neither tenant nor caller,
// all of them are one owner, and each set of credentials is a member of it.
type Accounts struct {
	Owner, Member Account // zero if there is no member
}

// The owners that are no tenant or caller. No part of a key has a space.
var (
	ownKeys  = accountOf([]byte(" own keys"))
	rejected = accountOf([]byte(" not found"))
)

// nobody owns the records of requests with neither tenant nor caller.
const nobody = ":"

// accountOf is FNV-1a, with the high bits folded into those that pick a cell.
func accountOf(name []byte) Account {
	hash := uint64(14695981039346656037)
	for _, b := range name {
		hash = (hash ^ uint64(b)) * 1099511628211
	}
	hash = (hash ^ hash>>32) * 0x9e3779b97f4a7c15
	return Account(hash ^ hash>>32 | 1<<63)
}

// Account returns the account of a pool whose values have no owners.
func (p Pool) Account() Account { return accountOf([]byte(" " + p.String())) }

// AccountsOf returns the accounts of a value in the pool [Records].
//
// A [Rejected] answer is charged to nobody's tenant: it usually comes before
// authentication, so its sender may have made up both name and credentials.
func AccountsOf(key, data []byte) Accounts {
	r, _ := replay.Decode(data, 0) // whoever reads the value reports a fault in it
	return accountsOf(key, &r)
}

func accountsOf(key []byte, r *replay.Record) Accounts {
	name, ok := ownerOf(key)
	switch {
	case Rejected(key, r.Result):
		return Accounts{Owner: rejected}
	case !ok:
		return Accounts{Owner: ownKeys}
	case string(name) == nobody:
		return Accounts{Owner: accountOf(name), Member: accountOf(r.Credential)}
	}
	return Accounts{Owner: accountOf(name)}
}

// ownerOf returns the part of a record's key that says whose it is: the tenant,
// or without one a colon and the caller. docs/reference/shared-format.md
// describes these keys.
func ownerOf(key []byte) (name []byte, ok bool) {
	rest, ok := bytes.CutPrefix(key, []byte("penstock:idem:"))
	if !ok || len(rest) == 0 {
		return nil, false
	}
	return rest[:1+bytes.IndexByte(rest[1:], ':')], true
}

// Rejected reports whether a result is a stored response which says that the
// request was malformed or misdirected, and so was not acted on.
func Rejected(key, result []byte) bool {
	switch statusOf(result) {
	case 307, 308, 400, 404, 405, 406, 411, 413, 414, 415, 431:
		return true
	case 422: // some services act before they say this, so a known owner keeps it
		name, _ := ownerOf(key)
		return string(name) == nobody
	}
	return false
}

// statusOf returns the status of a stored response, and zero for any other result.
func statusOf(result []byte) uint16 {
	rest, ok := bytes.CutPrefix(result, []byte("PSR1"))
	if !ok || len(rest) < 3 {
		return 0
	}
	return binary.BigEndian.Uint16(rest[1:])
}

// Newcomers is who is over its share, in the log, when new counters are turned away.
const Newcomers = "tenants, callers and addresses that are not in the catalog"

// name returns the owner of a record, for the log.
func (a Accounts) name(key []byte) string {
	name, _ := ownerOf(key)
	switch {
	case a.Owner == rejected:
		return "malformed and misdirected requests"
	case a.Owner == ownKeys:
		return "keys without a tenant"
	case a.Member != 0:
		return "a client without tenant or caller"
	}
	return string(bytes.TrimPrefix(name, []byte(":")))
}
