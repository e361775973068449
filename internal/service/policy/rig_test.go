package policy_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

var (
	epoch = time.Date(2027, time.January, 10, 12, 0, 0, 0, time.UTC)
	acme  = core.Subject{Policy: "api", Tenant: "acme"}
	one   core.Charge
)

// A rig is an engine with a policy named "api" and a clock that the test moves.
type rig struct {
	*engine.Engine
	t       testing.TB
	node    *node.Node
	elapsed atomic.Int64
}

func newRig(t testing.TB, limits ...core.Limit) *rig { return openRig(t, node.Config{}, limits...) }

func openRig(t testing.TB, cfg node.Config, limits ...core.Limit) *rig {
	t.Helper()
	r := &rig{t: t}
	cfg.Clock, cfg.Catalog.Policies = r.now, []core.Policy{{Name: "api", Limits: limits}}
	var err error
	r.node, err = node.Open(cfg)
	r.must(err)
	t.Cleanup(func() { r.node.Close() })
	r.Engine, err = engine.Open("", node.Use(r.node))
	r.must(err)
	return r
}

func (r *rig) now() time.Time          { return epoch.Add(time.Duration(r.elapsed.Load())) }
func (r *rig) advance(d time.Duration) { r.elapsed.Add(int64(d)) }

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) fails(got, want error) {
	r.t.Helper()
	if !errors.Is(got, want) {
		r.t.Fatalf("got error %v, want %v", got, want)
	}
}

func (r *rig) setPolicy(p core.Policy) {
	r.t.Helper()
	_, _, err := r.node.Catalog.PutPolicy(r.t.Context(), p, catalog.Condition{})
	r.must(err)
}

func (r *rig) setTenant(tenant core.Tenant) {
	r.t.Helper()
	_, _, err := r.node.Catalog.PutTenant(r.t.Context(), tenant, catalog.Condition{})
	r.must(err)
}

// expect checks, and requires the outcome and what remains.
func (r *rig) expect(s core.Subject, c core.Charge, outcome core.Outcome, remaining int64) core.Decision {
	r.t.Helper()
	d, err := r.Check(r.t.Context(), s, c)
	if err != nil || d.Outcome != outcome || d.Remaining != remaining {
		r.t.Fatalf("got %+v, %v; want %s with %d left", d, err, outcome, remaining)
	}
	return d
}

func (r *rig) checkErr(s core.Subject, c core.Charge) error {
	_, err := r.Check(r.t.Context(), s, c)
	return err
}

// used requires the use of each limit.
func (r *rig) used(s core.Subject, want ...int64) core.Usage {
	r.t.Helper()
	u, err := r.Usage(r.t.Context(), s)
	r.must(err)
	for i, n := range want {
		if u.Limits[i].Used != n {
			r.t.Fatalf("limit %s has %d used, want %d", u.Limits[i].Name, u.Limits[i].Used, n)
		}
	}
	return u
}

// stored returns the live keys and their values.
func (r *rig) stored() map[string]string {
	values := map[string]string{}
	r.must(r.node.Backend.Namespace(backend.DefaultNamespace).Each(r.t.Context(), 0, func(key []byte, v backend.Value) bool {
		values[string(key)] = string(v.Data)
		return true
	}))
	return values
}

func hourly(name string, limit int64, per core.Per) core.Limit {
	return core.Limit{Name: name, Limit: limit, Period: time.Hour, Per: per}
}

func as(tenant, caller string) core.Subject {
	return core.Subject{Policy: "api", Tenant: tenant, Caller: caller}
}

func cost(n int64) core.Charge { return core.Charge{Cost: n} }
