// Package access says who may do what: the roles of access keys, and the grant
// that a connection holds for a caller who has shown one.
package access

// Role is what an access key is for.
type Role string

// The roles.
const (
	Admin   Role = "admin"   // everything
	App     Role = "app"     // every data command and route
	Read    Role = "read"    // what changes nothing
	Gateway Role = "gateway" // gateway checks only
)

// Covers reports whether a key of role r may use what needs the role need.
func (r Role) Covers(need Role) bool {
	return r == need || r == Admin || r == App && need != Admin
}

// A Grant is what a caller may do.
type Grant struct {
	Name      string // of the access key
	Role      Role
	Namespace string
	Scripts   bool // may run Lua

	// Revoked is closed once the key is deleted or changed. It is nil where
	// that cannot happen.
	Revoked <-chan struct{}
}

// Keys checks the secrets that callers show.
type Keys interface {
	// Authenticate returns the grant of a secret. While the server has no keys
	// at all, the empty secret gets a grant for everything in the default
	// namespace, which is revoked when the first key is added.
	Authenticate(secret string) (Grant, bool)
}
