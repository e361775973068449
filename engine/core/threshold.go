package core

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// AlertQueue is the job queue of each namespace that gets its alerts, as JSON.
const AlertQueue = "penstock.events"

const maxThresholds = 8 // on one limit

// An Alert says that a tenant has reached one of a limit's [Limit.NotifyAt].
type Alert struct {
	ID        string    `json:"id"`   // the same in every delivery
	Type      string    `json:"type"` // "limit.threshold", or "balance.low"
	Timestamp time.Time `json:"timestamp"`
	Data      AlertData `json:"data"`
}

// AlertData is the state of the limit after the charge that reached the threshold.
type AlertData struct {
	Namespace string    `json:"namespace"`
	Tenant    string    `json:"tenant"`
	Policy    string    `json:"policy"`
	Name      string    `json:"name"` // of the limit
	Unit      string    `json:"unit,omitempty"`
	Threshold string    `json:"threshold"` // such as "80%", or "1000" for a balance
	Limit     int64     `json:"limit"`     // for a balance, the sum of its credits
	Used      int64     `json:"used"`
	Remaining int64     `json:"remaining"`          // below zero in debt
	Resets    time.Time `json:"resets_at,omitzero"` // when the allowance is whole again
}

// Thresholds yields each number in NotifyAt, and its text. One that is malformed is negative.
func (l *Limit) Thresholds(yield func(n int64, text string) bool) {
	for rest, more := l.NotifyAt, l.NotifyAt != ""; more; {
		var text string
		text, rest, more = strings.Cut(rest, ",")
		text = strings.TrimSpace(text)
		digits, percent := strings.CutSuffix(text, "%")
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || percent == (l.Algorithm == Balance) {
			n = -1
		}
		if !yield(n, text) {
			return
		}
	}
}

func (l *Limit) thresholdFault() *InvalidError {
	switch {
	case l.Algorithm == Concurrency:
		return invalid("notify_at", "does not apply to concurrency, which has no period")
	case l.Per != "" && l.Per != PerTenant:
		return invalid("notify_at", "applies only to a limit per tenant")
	}
	seen := map[int64]bool{}
	for n, text := range l.Thresholds {
		switch {
		case l.Algorithm == Balance && (n < 0 || n > MaxCount):
			return invalid("notify_at", fmt.Sprintf("must list amounts left, from 0 to 2^53, not %.32q", text))
		case l.Algorithm != Balance && (n < 1 || n > 100):
			return invalid("notify_at", fmt.Sprintf("must list whole percentages from 1%% to 100%%, not %.32q", text))
		case seen[n]:
			return invalid("notify_at", fmt.Sprintf("has %.32q twice", text))
		case len(seen) == maxThresholds:
			return invalid("notify_at", fmt.Sprintf("may hold at most %d thresholds", maxThresholds))
		}
		seen[n] = true
	}
	return nil
}
