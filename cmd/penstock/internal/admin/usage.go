package admin

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// A Subject is whose usage is meant. Empty fields are left out.
type Subject struct{ Policy, Tenant, Caller, Address string }

func (u Subject) pairs() []string {
	return []string{"tenant", u.Tenant, "caller", u.Caller, "address", u.Address}
}

// Top prints the tenants that are nearest their limits.
func (s *Session) Top(ctx context.Context, policy string) error {
	size := maxPage
	if s.Max > 0 {
		size = min(size, s.Max)
	}
	reply, err := s.get(ctx, with("/v1/usage", "policy", policy, "page_size", strconv.Itoa(size)))
	if err != nil {
		return err
	}
	return s.printTable(reply, table{"tenants", "tenant policy plan name=limit.name used=limit.used capacity=limit.capacity share blocked",
		"No tenant has been checked against a policy in this hour or the one before."})
}

// Usage prints what a subject has spent of each limit, in one policy or in all.
func (s *Session) Usage(ctx context.Context, u Subject) (err error) {
	policies := []string{u.Policy}
	if u.Policy == "" {
		if policies, err = s.Names(ctx, Policies()); err != nil {
			return err
		}
	}
	rows := []object{}
	for _, policy := range policies {
		usage, err := s.get(ctx, with(path("/v1/policies/%s/usage", policy), u.pairs()...))
		if err != nil {
			return err
		}
		for _, row := range objects(usage["limits"]) {
			maps.Copy(row, usage)
			delete(row, "limits")
			row["policy"], row["state"] = policy, stateOf(row)
			rows = append(rows, row)
		}
	}
	return s.printTable(object{"limits": rows},
		table{"limits", "policy plan name per limit period_ms capacity used remaining state retry_after_ms", Policies().empty})
}

func stateOf(limit object) string {
	switch {
	case limit["blocked"] == true:
		return "blocked"
	case limit["exempt"] == true:
		return "exempt"
	case limit["algorithm"] == "balance" && limit["exceeded"] == true:
		return "out_of_credit"
	case limit["limit"] == json.Number("0"):
		return "not_in_plan"
	case limit["penalty_left_ms"] != nil:
		return "penalty"
	case limit["exceeded"] == true:
		return "exceeded"
	}
	return "ok"
}

// History prints a policy's decisions by minute, for one tenant or for all.
func (s *Session) History(ctx context.Context, u Subject, from time.Time) error {
	reply, err := s.get(ctx, with(path("/v1/policies/%s/history", u.Policy),
		"tenant", u.Tenant, "from", from.UTC().Truncate(time.Minute).Format(time.RFC3339)))
	if err != nil {
		return err
	}
	return s.printTable(reply, table{"minutes", "minute=start allowed refused would_refuse", "No decisions in that time."})
}

// Reset gives a subject its allowance back, in these limits or else in all.
func (s *Session) Reset(ctx context.Context, u Subject, limits []string) error {
	body := given(u.pairs()...)
	if len(limits) > 0 {
		body["limits"] = limits
	}
	return s.change(ctx, http.MethodPost, path("/v1/policies/%s/reset", u.Policy), body, "The usage is reset.")
}

// Refusals prints the latest refusals that match a subject.
func (s *Session) Refusals(ctx context.Context, u Subject) error {
	reply, err := s.get(ctx, "/v1/refusals")
	if err != nil {
		return err
	}
	wanted := given(append(u.pairs(), "policy", u.Policy)...)
	rows := slices.DeleteFunc(objects(reply["refusals"]), func(row object) bool {
		for member, value := range wanted {
			if row[member] != value {
				return true
			}
		}
		return false
	})
	if s.Max > 0 {
		rows = rows[:min(len(rows), s.Max)]
	}
	return s.printTable(object{"refusals": rows},
		table{"refusals", "time tenant caller address policy limit outcome", "No recent refusals."})
}
