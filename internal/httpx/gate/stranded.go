package gate

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"net/url"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A process that stops during an outage has only its log to leave usage in.

// strand logs the sums that are left.
func (a *arrears) strand() {
	a.mu.Lock()
	defer a.mu.Unlock()
	log := func(s core.Subject, c core.Charge) {
		if s.Tenant != "" && len(s.Limits) == 0 && !c.Doubted { // a meter may want it
			logUnreported(s, c)
		}
	}
	if a.report != nil {
		log(a.subject, *a.report)
	}
	for _, sum := range a.sums {
		sum.ID = cmp.Or(sum.ID, rand.Text())
		log(sum.subject, sum.Charge)
	}
}

// Strand logs a correction that has not reached the store.
func (v *Verdict) Strand(delta core.Charge) { logUnreported(v.Subject, v.route(delta)) }

func logUnreported(s core.Subject, c core.Charge) {
	logCorrection("stopped with usage unreported", s, c)
}

// logCorrection logs a correction as the REST call that makes it.
func logCorrection(message string, s core.Subject, c core.Charge) {
	body, _ := json.Marshal(struct { // strings and integers always marshal
		Tenant    string           `json:"tenant"`
		Caller    string           `json:"caller,omitempty"`
		Address   string           `json:"address,omitempty"`
		Cost      int64            `json:"cost"`
		Units     map[string]int64 `json:"units,omitempty"`
		ID        string           `json:"charge_id"`
		At        int64            `json:"at,omitempty"`
		Admitted  int64            `json:"admitted,omitempty"`
		MeterOnly bool             `json:"meter_only,omitempty"`
	}{s.Tenant, s.Caller, s.Address, c.Cost, c.Units, c.ID, c.At, c.Admitted, c.MeterOnly})
	slog.Error(message, "post", "/v1/policies/"+url.PathEscape(s.Policy)+"/adjust", "body", string(body))
}
