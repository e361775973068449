package policy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func TestASeriesOfCorrectionsKeepsOneKey(t *testing.T) {
	r := newRig(t, core.Limit{Name: "credit", Algorithm: core.Balance})
	adjust := func(id string) { r.must(r.Adjust(t.Context(), acme, core.Charge{Cost: 1, ID: id})) }
	adjust("penstock:a:1:")
	keys := len(r.stored())
	for _, id := range []string{"penstock:a:2:", "penstock:a:2:", "penstock:a:7:", "penstock:a:1:"} {
		adjust(id)
	}
	r.advance(23 * time.Hour)
	adjust("penstock:a:7:")
	r.used(acme, 3)
	if got := len(r.stored()); got != keys {
		t.Errorf("%d keys have become %d", keys, got)
	}

	for _, id := range []string{"penstock:b:1:", "penstock:a:7", "penstock:a:x:", "penstock:a:0:"} { // none is of that series
		adjust(id)
		adjust(id)
	}
	r.used(acme, 7)
	r.fails(r.Adjust(t.Context(), acme, core.Charge{ID: "penstock:" + strings.Repeat("a", 129) + ":1:"}), core.ErrInvalid)
}

func TestASerialOutlastsItsChargeID(t *testing.T) {
	r := newRig(t, hourly("hourly", 10, ""))
	order := strings.Repeat("o", core.MaxChargeIDSize)
	adjust := func(serial string) {
		r.must(r.Adjust(t.Context(), acme, core.Charge{Cost: 1, ID: serial + order, IDTTL: time.Minute}))
	}
	adjust("penstock:a:1:")
	adjust("penstock:b:1:") // of a repeated request
	r.advance(10 * time.Minute)
	adjust("penstock:a:1:")
	adjust("penstock:b:1:")
	r.used(acme, 1)
	adjust("penstock:a:2:") // of a new charge under that ID
	r.used(acme, 2)
}
