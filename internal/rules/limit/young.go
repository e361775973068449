package limit

import "github.com/penstock-gateway/penstock/engine/core"

// youngCharges is how many requests show a subject to be real, whatever became of them.
const youngCharges = 16

// Young reports whether so little of a limit is used that its subject may be made up.
func Young(used int64, c *core.Charge, unit string) bool {
	return used <= youngCharges*Amount(c, unit)
}
