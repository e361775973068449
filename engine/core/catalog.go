package core

import "context"

// A Catalog changes tenants and policies while the store runs. A change is checked
// as the admin API checks it, is durable, and applies to the next check in every
// namespace. What it leaves alone, or changes back, follows any entry of that name
// in the config file or the engine's options. Usage so far is kept.
type Catalog interface {
	// Tenant returns a tenant. One that nobody has set has only its name.
	Tenant(ctx context.Context, name string) (Tenant, error)

	// PutTenant sets a whole tenant. Its plan and the limits that it overrides must exist.
	PutTenant(ctx context.Context, tenant Tenant) error

	// UpdateTenant stores what change makes of a tenant, unless that returns an
	// error. If someone else changes the tenant meanwhile, change is called again.
	UpdateTenant(ctx context.Context, name string, change func(*Tenant) error) error

	// DeleteTenant takes back what was stored for a tenant, if anything. It is
	// invalid for one that only the config file or the options have.
	DeleteTenant(ctx context.Context, name string) error

	// Policy returns a policy with its plans, or [ErrUnknownPolicy].
	Policy(ctx context.Context, name string) (Policy, error)

	// PutPolicy sets a whole policy with its plans.
	PutPolicy(ctx context.Context, policy Policy) error

	// UpdatePolicy is UpdateTenant for a policy, which must exist.
	UpdatePolicy(ctx context.Context, name string, change func(*Policy) error) error

	// DeletePolicy is DeleteTenant for a policy.
	DeletePolicy(ctx context.Context, name string) error
}
