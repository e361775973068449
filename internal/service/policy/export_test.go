package policy_test

import (
	"context"
	"slices"
	"testing"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

type scanCounter struct {
	backend.Namespace
	scans int
}

func (s *scanCounter) EachKey(ctx context.Context, prefix string, visit func(string)) error {
	s.scans++
	return backend.EachKey(ctx, s.Namespace, prefix, visit)
}

func TestThePagesOfAnExportShareOneScan(t *testing.T) {
	r := newRig(t, prepaid)
	r.setPolicy(core.Policy{Name: "api", Meter: true})
	want := []string{"a", "b", "c"}
	for _, tenant := range want {
		r.must(r.checkErr(as(tenant, ""), one))
	}
	space := &scanCounter{Namespace: r.node.Backend.Namespace(backend.DefaultNamespace)}
	var got []string
	page := func(after string) string {
		rows, next, err := policy.MeterPage(t.Context(), space, core.MeterQuery{PageSize: 1, After: after})
		r.must(err)
		got = append(got, rows[0].Tenant)
		return next
	}
	second := page("")
	if last := page(page(second)); last != "" || !slices.Equal(got, want) || space.scans != 1 {
		t.Errorf("got %v and then %q in %d scans", got, last, space.scans)
	}
	if page(second); got[3] != "b" {
		t.Errorf("a cursor that outlived its scan gave %s", got[3])
	}
}
