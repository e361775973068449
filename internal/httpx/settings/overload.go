package settings

import (
	"cmp"
	"math"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
)

// Reserve is the plain part of middleware.ReserveOptions.
type Reserve struct {
	Name               string
	Capacity           int64
	Share              float64
	PermitTTL, Timeout time.Duration
	DryRun             bool
	OnOutage           gate.Mode
}

// Validate reports the first wrong setting.
func (o Reserve) Validate() error {
	switch {
	case !(o.Share >= 0 && o.Share < 1): // NaN too
		return invalid("share", "must be between 0 and 1")
	case o.Capacity < 1 || o.Capacity > core.MaxCount || o.unreserved() < 1:
		return invalid("capacity", "must be at most 2^53 and leave room for requests that are not critical")
	}
	return cmp.Or(
		checkName("name", cmp.Or(o.Name, "fleet")),
		CheckDuration("permit_ttl", o.PermitTTL, core.MaxDuration),
		o.Limit().Validate(),
	)
}

func (o Reserve) unreserved() int64 {
	return o.Capacity - max(int64(math.Round(float64(o.Capacity)*cmp.Or(o.Share, 0.2))), 1)
}

// Limit returns the limit that counts the requests that are not critical.
func (o Reserve) Limit() Limit {
	return Limit{
		Policy: cmp.Or(o.Name, "fleet"),
		Limits: []core.Limit{{
			Name: "unreserved", Algorithm: core.Concurrency, Limit: o.unreserved(), Period: o.PermitTTL, Per: core.PerAll,
		}},
		OnOutage: o.OnOutage, Timeout: o.Timeout,
	}
}

// CheckShedCapacity accepts the number of requests that one process can have in flight.
func CheckShedCapacity(capacity int64) error {
	if capacity < 1 || capacity > math.MaxInt32 {
		return invalid("capacity", "must be from 1 to 2^31-1")
	}
	return nil
}
