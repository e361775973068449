package middleware

import (
	"context"
	"net/http"

	"github.com/penstock-gateway/penstock/internal/httpx/gate"
)

// concludeSilence follows a handler that has written no status. That means 200,
// except in a framework, which may yet write the 401 of a failed login.
func (all limiters) concludeSilence(ctx context.Context, ruling *gate.Ruling, w *limitWriter) {
	if !inFramework(w.ResponseWriter) {
		w.answered(http.StatusOK)
		return
	}
	outcome := outcomeOf(w.ResponseWriter)
	if w.tally != nil {
		w.tally.status = outcome.Status // usage is settled before the framework answers
	}
	if outcome.Noted {
		w.answered(outcome.Status)
		return
	}
	refund := w.onStatus
	w.onStatus = func(status int) {
		if refund != nil {
			refund(status)
		}
		all.disown(ctx, ruling, status)
	}
}
