package catalog

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"regexp"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Bounds on a secret. The lower one holds for secrets given over the API: their
// digests go to disk, where a short one could be guessed.
const (
	MinSecretSize = 16
	MaxSecretSize = 1024
)

// A Key is an access key.
type Key struct {
	Name      string
	Role      access.Role
	Namespace string // empty means the default one
	Scripts   bool   // may run Lua

	// Secret is kept only as a digest, so it is empty in a key that was read.
	Secret string
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

const nameRule = "must be 1 to 64 letters, digits, dots, dashes or underscores"

// CheckNamespace reports why name cannot be that of a user's namespace.
func CheckNamespace(name string) error {
	if !namePattern.MatchString(name) {
		return &core.InvalidError{Field: "namespace", Reason: nameRule}
	}
	return nil
}

func (k Key) validate(minSecret int) error {
	switch {
	case !namePattern.MatchString(k.Name):
		return &core.InvalidError{Field: "name", Reason: nameRule}
	case k.Role != access.Admin && k.Role != access.App && k.Role != access.Read && k.Role != access.Gateway:
		return &core.InvalidError{Field: "role", Reason: "must be admin, app, read or gateway"}
	case k.Namespace != "" && !namePattern.MatchString(k.Namespace):
		return CheckNamespace(k.Namespace)
	case len(k.Secret) < minSecret || len(k.Secret) > MaxSecretSize:
		return &core.InvalidError{Field: "secret", Reason: fmt.Sprintf("must hold %d to %d bytes", max(minSecret, 1), MaxSecretSize)}
	}
	return nil
}

func (c *Catalog) keys() table[Key] {
	return table[Key]{c, keyNoun, func(doc string) (Key, error) {
		key, _, err := decodeKey(doc)
		return key, err
	}}
}

// Key returns the key of that name, or [ErrNotFound].
func (c *Catalog) Key(name string) (Entry[Key], error) { return c.keys().get(name) }

// Keys returns a page of keys, and the After of the next page, if any.
func (c *Catalog) Keys(page Page) ([]Entry[Key], string, error) { return c.keys().list("", page) }

// PutKey stores k, and reports whether its name is new. Without a secret, a key
// keeps the one it has, and a new key gets a random one, which is returned only
// this once. Grants of a key that changes are revoked.
//
// A static key cannot be covered: deleting the cover would revive its secret.
func (c *Catalog) PutKey(ctx context.Context, k Key, cond Condition) (Entry[Key], bool, error) {
	var generated string
	entry, created, err := c.keys().put(ctx, k.Name, cond, func(old string) (string, error) {
		if _, source := c.layers.get(id(keyNoun, k.Name)); old != "" && source == FromConfig {
			return "", configOnly(keyNoun, k.Name)
		}
		if k.Secret == "" && old != "" {
			_, kept, err := decodeKey(old)
			if err != nil {
				return "", err
			}
			return encodeKey(k, kept), k.validate(0)
		}
		if k.Secret == "" {
			generated = "psk_" + rand.Text()
			k.Secret = generated
		}
		return encodeKey(k, digestOf(k.Secret)), k.validate(MinSecretSize)
	})
	if err == nil {
		entry.Value.Secret = generated
	}
	return entry, created, err
}

// DeleteKey deletes what PutKey stored, and revokes its grants.
func (c *Catalog) DeleteKey(ctx context.Context, name string, cond Condition) error {
	return c.keys().delete(ctx, name, cond)
}

// HasKeys reports whether there is any access key.
func (c *Catalog) HasKeys() bool { return len(c.View().keys.holders) > 0 }

// RequireKeys ends for good the access that callers have while there are no
// keys, so that a reload which removes them all does not open the server.
func (c *Catalog) RequireKeys() {
	c.changing.Lock()
	defer c.changing.Unlock()
	view := *c.View()
	view.keys.required, view.keys.anyone = true, nil
	c.publish(&view)
}

// Authenticate implements [access.Keys].
func (c *Catalog) Authenticate(secret string) (access.Grant, bool) {
	keys := &c.View().keys
	if secret == "" && keys.anyone != nil {
		return keys.anyone.grant, true
	}
	sum := digestOf(secret)
	h := keys.holders[sum.handle()]
	if h == nil || subtle.ConstantTimeCompare(h.digest[:], sum[:]) != 1 {
		return access.Grant{}, false
	}
	return h.grant, true
}

// A digest stands for a secret. Its first half, the handle, finds the key, and
// the whole is then compared in constant time.
type (
	digest [sha256.Size]byte
	handle [sha256.Size / 2]byte
)

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

func (d digest) handle() handle { return handle(d[:]) }

// A keyring is the access keys of one view.
type keyring struct {
	holders  map[handle]*holder
	anyone   *holder // set while no secret is needed
	required bool
}

// A holder is one key for as long as it stays the same.
type holder struct {
	doc     string
	digest  digest
	grant   access.Grant
	revoked chan struct{}
}

func newHolder(k Key) *holder {
	revoked := make(chan struct{})
	return &holder{
		grant:   access.Grant{Name: k.Name, Role: k.Role, Namespace: k.Namespace, Scripts: k.Scripts, Revoked: revoked},
		revoked: revoked,
	}
}

func (h *holder) isAdmin() bool { return h.grant.Role == access.Admin }

func (r *keyring) add(doc string) error {
	key, sum, err := decodeKey(doc)
	if err != nil {
		return err
	}
	if other := r.holders[sum.handle()]; other != nil {
		return &core.InvalidError{Field: "secret", Reason: fmt.Sprintf("is also that of key %q", other.grant.Name)}
	}
	h := newHolder(key)
	h.doc, h.digest = doc, sum
	r.holders[sum.handle()] = h
	return nil
}

// succeed takes over what is unchanged from old, so that its grants stay good.
func (r *keyring) succeed(old keyring) {
	for at, h := range r.holders {
		if same := old.holders[at]; same != nil && same.doc == h.doc {
			r.holders[at] = same
		}
	}
	switch {
	case len(r.holders) > 0 || r.required:
		r.anyone = nil
	case old.anyone != nil:
		r.anyone = old.anyone
	default:
		r.anyone = newHolder(Key{Role: access.Admin, Namespace: backend.DefaultNamespace, Scripts: true})
	}
}

func (r *keyring) revokeAllBut(kept keyring) {
	for at, h := range r.holders {
		if kept.holders[at] != h {
			close(h.revoked)
		}
	}
	if r.anyone != nil && r.anyone != kept.anyone {
		close(r.anyone.revoked)
	}
}
