package limit

import "github.com/penstock-gateway/penstock/engine/core"

// Tightest returns the limit that says most about what may still be sent, or
// nil if there are none.
func Tightest(limits []core.Status) (tightest *core.Status) {
	for i := range limits {
		if s := &limits[i]; tightest == nil || Tighter(s, tightest) {
			tightest = s
		}
	}
	return tightest
}

// Refuser returns the name of the tightest limit that refused or would have, if any did.
func Refuser(limits []core.Status) string {
	var refuser *core.Status
	for i := range limits {
		if s := &limits[i]; s.Exceeded && (refuser == nil || Tighter(s, refuser)) {
			refuser = s
		}
	}
	if refuser == nil {
		return ""
	}
	return refuser.Name
}

// excludes reports whether a limit refused because it is not in the tenant's plan.
func excludes(s *core.Status) bool { return s.Exceeded && s.Limit == 0 && !unpaid(s) }

// Tighter reports whether a says more than b about what may still be sent.
func Tighter(a, b *core.Status) bool {
	switch {
	case a.DryRun != b.DryRun:
		return b.DryRun
	case a.Exceeded != b.Exceeded:
		return a.Exceeded
	case excludes(a) != excludes(b):
		return excludes(a)
	case unpaid(a) != unpaid(b):
		return unpaid(a)
	case a.RetryAfter != b.RetryAfter:
		return a.RetryAfter > b.RetryAfter
	case a.Remaining != b.Remaining:
		return a.Remaining < b.Remaining
	}
	return a.Reset > b.Reset
}
