package limit

import "github.com/penstock-gateway/penstock/engine/core"

// Tightest returns the limit that says most about what may still be sent, or
// nil if there are none.
func Tightest(limits []core.Status) (tightest *core.Status) {
	for i := range limits {
		if s := &limits[i]; tightest == nil || tighter(s, tightest) {
			tightest = s
		}
	}
	return tightest
}

// Refuser returns the name of the tightest limit that refused or would have, if any did.
func Refuser(limits []core.Status) string {
	var refuser *core.Status
	for i := range limits {
		if s := &limits[i]; s.Exceeded && (refuser == nil || tighter(s, refuser)) {
			refuser = s
		}
	}
	if refuser == nil {
		return ""
	}
	return refuser.Name
}

func tighter(a, b *core.Status) bool {
	switch {
	case a.DryRun != b.DryRun:
		return b.DryRun
	case a.Exceeded != b.Exceeded:
		return a.Exceeded
	case a.RetryAfter != b.RetryAfter:
		return a.RetryAfter > b.RetryAfter
	case a.Remaining != b.Remaining:
		return a.Remaining < b.Remaining
	}
	return a.Reset > b.Reset
}
