package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/remote"
)

// A Kind is a list of named things on a server.
type Kind struct {
	path string
	table
}

// Tenants are the entries of the catalog that give a customer a plan.
func Tenants() Kind {
	return Kind{"/v1/admin/tenants", table{"tenants", "name plan blocked exempt overrides=overrides.name source",
		"No tenant has an entry. A tenant needs none until it has a plan or an override."}}
}

// Policies are the named sets of limits.
func Policies() Kind {
	return Kind{"/v1/admin/policies", table{"policies", "name limits=limits.name dry_run source",
		`No policies. Add one to the config file, or with "penstock policies put".`}}
}

// Keys are the access keys.
func Keys() Kind {
	return Kind{"/v1/admin/keys", table{"keys", "name role namespace scripts source",
		"No access keys: the server trusts whoever reaches it."}}
}

// Queues are the queues of jobs.
func Queues() Kind {
	return Kind{"/v1/queues", table{"queues", "name ready delayed running dead", "No queue has had a job."}}
}

func (k Kind) entry(name string) string { return k.path + path("/%s", name) }

// List prints the entries of a kind. Only tenants have a plan to filter by.
func (s *Session) List(ctx context.Context, k Kind, plan string) error {
	return s.list(ctx, with(k.path, "plan", plan), k.table)
}

// Names returns the names of the entries of a kind.
func (s *Session) Names(ctx context.Context, k Kind) ([]string, error) {
	rows, _, err := s.collect(ctx, k.path, k.member, s.Max)
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = text(row["name"])
	}
	return names, err
}

// Show prints one entry.
func (s *Session) Show(ctx context.Context, k Kind, name string) error {
	return s.show(ctx, k.entry(name))
}

// Delete deletes what the API stored under a name.
func (s *Session) Delete(ctx context.Context, k Kind, name string) error {
	return s.change(ctx, http.MethodDelete, k.entry(name), nil, "Deleted "+Quote(name)+".")
}

// Members are values by their names in the API. An empty string or false unsets one.
type Members map[string]any

func (m Members) applyTo(entry object) {
	maps.Copy(entry, m)
	maps.DeleteFunc(entry, func(_ string, value any) bool { return value == "" || value == false })
}

// Set changes some members of an entry and keeps the others. A tenant that has
// no entry gets one.
func (s *Session) Set(ctx context.Context, k Kind, name string, members Members) error {
	if plan := text(members["plan"]); plan != "" {
		if err := s.checkPlan(ctx, plan); err != nil {
			return err
		}
	}
	change := func(entry object) error {
		members.applyTo(entry)
		return nil
	}
	if k != Tenants() {
		return s.edit(ctx, k.entry(name), false, change)
	}
	err := s.editTenant(ctx, name, change)
	if _, planned := members["plan"]; planned && err == nil {
		s.remarkOnOverrides(ctx, name)
	}
	return err
}

// CreateKey adds an access key under a free name, and prints its secret.
func (s *Session) CreateKey(ctx context.Context, name string, members Members) error {
	key := object{}
	members.applyTo(key)
	reply, err := s.send(ctx, remote.Request{Method: http.MethodPut, Path: Keys().entry(name), Header: ifNew()}, key)
	if remote.StatusOf(err) == http.StatusPreconditionFailed {
		return &remote.Problem{Status: http.StatusPreconditionFailed, Detail: "A key has this name already."}
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(s.Err, "Keep the secret now. It cannot be shown again.")
	return s.printObject(reply)
}

// readPolicy returns the JSON in a file, and the policy's etag if it has this name.
func (s *Session) readPolicy(name, file string) (policy json.RawMessage, etag string, err error) {
	data, err := s.read(file)
	if err != nil {
		return nil, "", err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, "", fmt.Errorf("%s: %w", file, err)
	}
	var read struct{ Name, Etag string }
	if err := json.Unmarshal(data, &read); err != nil {
		return nil, "", fmt.Errorf(`%s is not a policy in JSON, as "penstock policies get --json" prints one: %w`, file, err)
	}
	if read.Name != name {
		return data, "", nil
	}
	return data, read.Etag, nil
}

// PreviewPolicy prints how many tenants the policy in a file would refuse now.
func (s *Session) PreviewPolicy(ctx context.Context, name, file string) error {
	policy, _, err := s.readPolicy(name, file)
	if err != nil {
		return err
	}
	reply, err := s.call(ctx, http.MethodPost, Policies().entry(name)+"/preview", policy)
	if err != nil {
		return err
	}
	return s.printObject(reply)
}

// PutPolicy creates or replaces a policy with the JSON in a file. If that has
// the etag of a policy with this name, a change made since is not overwritten.
func (s *Session) PutPolicy(ctx context.Context, name, file string) error {
	policy, etag, err := s.readPolicy(name, file)
	if err != nil {
		return err
	}
	r := remote.Request{Method: http.MethodPut, Path: Policies().entry(name)}
	if etag != "" {
		r.Header = http.Header{"If-Match": {etag}}
	}
	reply, err := s.send(ctx, r, policy)
	if remote.StatusOf(err) == http.StatusPreconditionFailed {
		return fmt.Errorf(`%w Get the policy again, or take "etag" out of the file`, err)
	}
	if err != nil {
		return err
	}
	return s.printObject(reply)
}

// DryRun prints whether every policy is in dry run.
func (s *Session) DryRun(ctx context.Context) error { return s.show(ctx, "/v1/admin/dry-run") }

// StartDryRun keeps every policy from refusing for d.
func (s *Session) StartDryRun(ctx context.Context, d time.Duration) error {
	reply, err := s.call(ctx, http.MethodPut, "/v1/admin/dry-run", object{"duration_ms": d.Milliseconds()})
	if err != nil {
		return err
	}
	return s.printLine(reply, "No policy refuses until "+cell("until", reply["until"])+".")
}

// StopDryRun lets policies refuse again.
func (s *Session) StopDryRun(ctx context.Context) error {
	return s.change(ctx, http.MethodDelete, "/v1/admin/dry-run", nil, "Policies refuse again.")
}

// WhoAmI prints the grant of the access key.
func (s *Session) WhoAmI(ctx context.Context) error { return s.show(ctx, "/v1/whoami") }

// Namespaces prints the namespaces.
func (s *Session) Namespaces(ctx context.Context) error {
	reply, err := s.get(ctx, "/v1/admin/namespaces")
	if err != nil {
		return err
	}
	return s.printLine(reply, strings.ReplaceAll(cell("", reply["namespaces"]), ",", "\n"))
}

// Stats prints the server's counters. Only JSON has the latency buckets.
func (s *Session) Stats(ctx context.Context) error {
	reply, err := s.get(ctx, "/v1/stats")
	if err != nil {
		return err
	}
	if !s.JSON {
		connections := object{}
		for _, door := range objects(reply["doors"]) {
			connections[text(door["name"])] = door["connections"]
		}
		reply["connections"] = connections
		delete(reply, "doors")
		delete(reply, "latency_bounds_us")
	}
	return s.printObject(reply)
}
